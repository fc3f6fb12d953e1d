// Names as text in XML and HTML.
#pragma once

#include <string>
#include <string_view>

namespace fw::media {

// Safe between tags and in a double-quoted attribute.
std::string escape_markup(std::string_view text);

// XML has no way to write bytes that are not UTF-8, nor most control characters.
bool fits_in_xml(std::string_view text);

}  // namespace fw::media
