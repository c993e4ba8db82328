"""The `nn.Module` classes of CtxSyn."""
