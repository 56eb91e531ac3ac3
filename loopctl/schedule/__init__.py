"""Starting runs on time, with every slot accounted for."""
