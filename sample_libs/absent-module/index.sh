package site/solver
distribution solver 2.0 solver
