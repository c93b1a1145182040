"""Our own kernels for transformers, in integers, on x86 processors with AVX2."""
