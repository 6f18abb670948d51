# Put the wheel from `make wheel` beside this file. The image needs Python 3.11 or later.
FROM ann-benchmarks
COPY ann_benchmarks/algorithms/gpuann/*.whl /tmp/
RUN pip install /tmp/gpuann-*.whl
