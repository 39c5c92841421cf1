"""From alarms to alerts."""
