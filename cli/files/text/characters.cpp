#include "cli/files/text/characters.hpp"

#include <iconv.h>

#include <algorithm>
#include <cctype>
#include <cstdint>

#include "cli/text.hpp"

namespace gpuann::cli {
namespace {

bool is_utf16(std::string_view start) {
  return (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) &&
         start.substr(2, 2) != std::string_view("\0\0", 2);
}

}  // namespace

bool looks_like_text(std::string_view start) {
  constexpr size_t kBytesToJudge = 256;
  return is_utf16(start) || std::ranges::none_of(start.substr(0, kBytesToJudge), [](uint8_t c) {
           return c < ' ' && std::isspace(c) == 0;
         });
}

Bytes decoded(const Bytes& file) {
  if (file.view.starts_with("\xef\xbb\xbf")) return {file.view.substr(3), file.owner};
  if (!is_utf16(file.view)) return file;

  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) fail("this system cannot read UTF-16");
  const std::unique_ptr<void, int (*)(iconv_t)> held(converter, iconv_close);
  const auto utf8 = std::make_shared<std::vector<char>>(file.view.size() / 2 * 3);
  char* from = const_cast<char*>(file.view.data());
  char* to = utf8->data();
  size_t unread = file.view.size();
  size_t room = utf8->size();
  iconv(converter, &from, &unread, &to, &room);
  if (unread > 0) fail("the UTF-16 text is damaged at byte ", file.view.size() - unread);
  utf8->resize(utf8->size() - room);
  return bytes_of(utf8);
}

}  // namespace gpuann::cli
