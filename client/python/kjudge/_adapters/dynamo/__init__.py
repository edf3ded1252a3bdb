"""kjudge.Op under torch.compile: the pick is compiled in, and a guard holds the graph to it."""
