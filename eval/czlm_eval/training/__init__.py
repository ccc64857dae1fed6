"""Fine-tuning. Only this subpackage imports torch and transformers."""
