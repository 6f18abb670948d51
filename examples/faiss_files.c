/* Writes an index that faiss.read_index opens, and loads a Faiss file. Give a path to keep it. */
#include "example.h"

int main(int argc, char** argv) {
  const char* path = argc > 1 ? argv[1] : "gpuann-example.faiss";
  gpuann_context* context = open_context("auto");
  gpuann_index* built = sample_index(context, NULL);
  check(gpuann_index_save_file(built, GPUANN_FORMAT_FAISS, path, NULL, &error));

  /* Loading tells the two formats apart by itself. */
  gpuann_index* loaded;
  check(gpuann_index_load_file(context, path, NULL, &loaded, NULL, &error));
  if (argc < 2) remove(path);
  expect(finds_sample(loaded, NULL), "the index from the Faiss file answers");

  gpuann_index_destroy(loaded);
  gpuann_index_destroy(built);
  gpuann_context_destroy(context);
  return EXIT_SUCCESS;
}
