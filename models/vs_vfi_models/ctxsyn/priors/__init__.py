"""What block matching contributes to CtxSyn: motion priors and static masks."""
