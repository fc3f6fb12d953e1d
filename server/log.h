// The service's log: one line an event, as name=value pairs, on standard error. Any bytes may be passed.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fw {

using LogFields = std::vector<std::pair<std::string_view, std::string>>;

void silence_log();

// Fields that are empty are left out.
void log_info(const std::string& text, const LogFields& fields = {});
void log_warning(const std::string& text, const LogFields& fields = {});

}  // namespace fw
