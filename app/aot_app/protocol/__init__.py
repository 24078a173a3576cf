"""The records of the wire, for the routes and the client alike. It imports no torch."""
