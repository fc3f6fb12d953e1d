#include "media/markup.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace fw::media {

std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    switch (letter) {
      case '&':
        escaped += "&amp;";
        break;
      case '<':
        escaped += "&lt;";
        break;
      case '>':
        escaped += "&gt;";
        break;
      case '"':
        escaped += "&quot;";
        break;
      case '\t':
      case '\n':
      case '\r':
        escaped += fmt::format("&#{};", int{letter});
        break;
      default:
        escaped += letter;
    }
  }
  return escaped;
}

bool fits_in_xml(std::string_view text) {
  const auto is_forbidden = [](uint8_t byte) {
    return byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r';
  };
  const size_t backslashes = std::count(text.begin(), text.end(), '\\');
  return lossless_utf8(text).size() == text.size() + backslashes &&
         std::none_of(text.begin(), text.end(), is_forbidden) &&
         text.find("\xef\xbf\xbe") == std::string_view::npos &&
         text.find("\xef\xbf\xbf") == std::string_view::npos;
}

}  // namespace fw::media
