"""`python -m workbench` is `uas`, in the form that `torchrun -m` and `accelerate launch -m` take."""

from workbench.cli import main

main()
