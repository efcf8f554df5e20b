"""What all tree learners share: the nodes, their rules, a forest, and a histogram grower."""
