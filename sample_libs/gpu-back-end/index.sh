library site/nvidia/cublas/lib/libcublasLt.so.11
distribution nvidia-cublas-cu11 11.11.3.6 nvidia/cublas
