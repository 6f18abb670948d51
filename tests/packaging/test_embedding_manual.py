"""The examples of docs/embedding.md are one program, which runs."""

import re
from pathlib import Path

from packaging_support import LIBRARY, ROOT, needs, output

PROGRAM = r"""
#include <gpuann.h>
#include <stdio.h>
#define check(status) if (status) return fputs(error.message, stderr), 1

int main(void) {
  enum { dimension = 2, rows = 4, dead_count = 1, k = 3, tenant = 7 };
  const float vectors[] = {1, 0, 1, 1, 1, 2, 0, 1}, query[] = {1, 0};
  const int64_t row_ids[] = {10, 11, 12, 13}, tenants[] = {8, 7, 7, 7}, dead_ids[] = {12};
  const char* path = "saved.gpuann";
  int64_t ids[k];
  float distances[k];
  EXAMPLES
  for (int i = 0; i < k; ++i) printf("%d ", (int)ids[i]);
}
"""


@needs("cc")
def test_the_examples_find_the_live_rows_of_a_tenant(tmp_path: Path) -> None:
    examples = re.findall(r"```c\n(.*?)```", (ROOT / "docs/embedding.md").read_text(), re.DOTALL)
    (tmp_path / "main.c").write_text(PROGRAM.replace("EXAMPLES", "".join(examples)))
    flags = "-std=c99", "-Wall", "-Werror", f"-I{ROOT}/include", f"-Wl,-rpath,{LIBRARY.parent}"
    output("cc", *flags, "main.c", LIBRARY, cwd=tmp_path)
    assert output(tmp_path / "a.out", cwd=tmp_path) == "11 13 -1 "
