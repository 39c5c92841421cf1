"""Feature encodings, networks, trees and their export."""
