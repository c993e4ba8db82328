"""The data pipeline and training loop of IM-Net and CtxSyn. Inference never imports this package."""
