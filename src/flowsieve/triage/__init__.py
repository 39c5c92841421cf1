"""From alarms to alerts, and from flagged windows to incidents."""
