/* Takes the three largest values of each row of a matrix, with their columns. */
#include <string.h>

#include "example.h"

int main(void) {
  const float matrix[2][6] = {{4, 9, 1, 7, 9, 3}, {-2, -8, 5, 0, -1, 6}};
  const int64_t expected[2][3] = {{1, 4, 3}, {5, 2, 3}}; /* a tie goes to the lower column */

  gpuann_context* context = open_context("auto");
  gpuann_select_options options = {.struct_size = sizeof options,
                                   .direction = GPUANN_SELECT_LARGEST};
  int64_t columns[2][3];
  float values[2][3];
  check(gpuann_select(context, matrix[0], 2, 6, 3, &options, columns[0], values[0], NULL, &error));
  gpuann_context_destroy(context);

  for (int row = 0; row < 2; ++row) {
    printf("row %d: %g %g %g\n", row, values[row][0], values[row][1], values[row][2]);
  }
  expect(memcmp(columns, expected, sizeof expected) == 0, "the columns are right");
  return EXIT_SUCCESS;
}
