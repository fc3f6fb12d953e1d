// The service's log: one line an event, on standard error. Any bytes may be passed.
#pragma once

#include <string>

namespace fw {

void log_info(const std::string& text);
void log_warning(const std::string& text);

}  // namespace fw
