"""The parts of `fundusbench.restore`, and the guards that keep its results honest with any weights."""
