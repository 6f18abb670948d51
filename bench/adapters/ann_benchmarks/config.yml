float:
  any:
    - name: gpuann
      module: ann_benchmarks.algorithms.gpuann
      constructor: Gpuann
      base_args: ["@metric"]
      docker_tag: ann-benchmarks-gpuann
      disabled: false
      run_groups:
        auto:
          args: [[auto]] # the device
          query_args: [[0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999]] # the recall
