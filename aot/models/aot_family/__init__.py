"""The networks of AOT, DeAOT and Pyramid AOT."""
