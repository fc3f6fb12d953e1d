// A service for one client, which has started it through ssh and has the rights of the user that logged in.
#pragma once

namespace fw {

// Takes its key and its folder from standard input, answers on standard output, and returns when standard
// input closes. Call it before any thread has been started.
void serve_one_job();

}  // namespace fw
