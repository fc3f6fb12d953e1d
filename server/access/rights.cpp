#include "server/access/rights.h"

#include <fmt/format.h>

namespace fw {

void authorise(const Config& config, const Access& access) {
  const auto found = config.keys.find(access.key_name);
  if (found == config.keys.end() || found->second.key.secret != access.key.secret)
    fail(Kind::not_admitted, "this key has been removed from the service; ask for a new one");
  if (access.unencrypted && !config.allow_unencrypted) {
    fail(Kind::not_admitted,
         "the service does not allow --no-encrypt; drop it, or set allow_unencrypted in the service's {}",
         kConfigFile);
  }
  if (access.right == Right::none) return;
  const NamedKey& key = found->second;
  const std::set<std::string> visible = config.volumes_of(key);
  // Another key's volume looks the same as none.
  if (!visible.contains(access.volume)) {
    fail(Kind::refused, "there is no volume '{}' for this key; it has: {}",
         access.volume.substr(0, kMostNameBytes),
         visible.empty() ? "none" : fmt::to_string(fmt::join(visible, ", ")));
  }
  const bool writes = access.right == Right::write;
  if (access.right == Right::see || (writes ? key.write : key.read).contains(access.volume)) return;
  fail(Kind::not_admitted,
       "this key may not {0} the volume '{2}'; ask for one made with 'framewired key add NAME --{1} {2}'",
       writes ? "write to" : "read", writes ? "write" : "read", access.volume);
}

}  // namespace fw
