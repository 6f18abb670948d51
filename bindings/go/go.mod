module gpuann

go 1.19
