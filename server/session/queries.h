// The service's side of `framewire ls` and `framewire jobs`.
#pragma once

#include "server/session/session.h"

namespace fw {

// Sends every page of the answer. Throws if the key may not have it.
void answer_query(const Session& session, const pb::Query& query);

}  // namespace fw
