"""HTTP that the gateway reads: either version on either side, with bodies that stream."""
