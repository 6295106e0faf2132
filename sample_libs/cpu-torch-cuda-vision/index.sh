library site/torch/lib/libtorch_cpu.so
library site/torchvision/_C.so site/torch/lib/libtorch_cpu.so
distribution torchvision 0.20.1+cpu torchvision torch
