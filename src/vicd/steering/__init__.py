"""From a circuit to a defence: directions, strengths, and the controls to compare with."""
