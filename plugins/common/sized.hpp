// The library's structs, ready to be filled.
#pragma once

namespace gpuann::plugin {

template <class Struct>
Struct sized() {
  Struct zeroed{};
  zeroed.struct_size = sizeof zeroed;
  return zeroed;
}

}  // namespace gpuann::plugin
