"""The only code that knows TransformerLens: loading, prompts, token layout and the forward pass."""
