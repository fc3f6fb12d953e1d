// How the report looks, on a screen in either theme and on paper.
#pragma once

#include <string_view>

namespace fw {

inline constexpr std::string_view kReportStyle = R"css(
:root { color-scheme: light dark; --page: #f4f5f7; --card: #fff; --ink: #1b1f24; --faint: #5d6672; --line: #dde1e6;
  --good: #1f8a4c; --warned: #b26a00; --bad: #d1242f; --gap: #c9ced6; }
@media screen and (prefers-color-scheme: dark) {
  :root { --page: #14171b; --card: #1e2228; --ink: #e8ebef; --faint: #98a2ae; --line: #333a43;
    --good: #3fb56f; --warned: #e3a238; --bad: #ff6a6a; --gap: #49515c; }
}
* { box-sizing: border-box; print-color-adjust: exact; }
body { margin: 0 auto; padding: 28px 20px; max-width: 1080px; background: var(--page); color: var(--ink);
  font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 24px; }
h2 { margin: 0 0 10px; font-size: 15px; }
p { margin: 4px 0; }
code, .clip h2 { font-family: ui-monospace, monospace; }
section { margin-top: 14px; padding: 16px; background: var(--card); border: 1px solid var(--line);
  border-radius: 8px; }
.clip { break-inside: avoid; }
.faint, dt, th, figcaption, footer { color: var(--faint); }
.verdict { font-size: 16px; font-weight: 600; margin: 0 0 12px; }
.good { color: var(--good); } .warned { color: var(--warned); } .bad { color: var(--bad); }
.gap { color: var(--gap); }
dl { display: flex; flex-wrap: wrap; gap: 8px 28px; margin: 0; }
dt { font-size: 12px; } dd { margin: 0; }
.pictures { display: grid; grid-template-columns: repeat(3, 1fr); gap: 10px; margin: 12px 0; }
figure { margin: 0; }
figure img, .blank { width: 100%; aspect-ratio: 16 / 9; object-fit: contain; background: #000; border-radius: 4px; }
figure img { display: block; }
.blank { display: grid; place-items: center; color: #98a2ae; }
figcaption { font-size: 12px; margin-top: 4px; }
svg { display: block; width: 100%; height: 16px; border-radius: 3px; }
rect { fill: currentColor; }
.axis { display: flex; justify-content: space-between; gap: 12px; font-size: 12px; margin-top: 2px; }
.axis i { font-style: normal; margin: 0 3px 0 10px; }
table { width: 100%; border-collapse: collapse; }
td, th { padding: 4px 14px 4px 0; text-align: left; vertical-align: top; font-weight: 400; }
tr + tr { border-top: 1px solid var(--line); }
footer { margin-top: 14px; font-size: 12px; }
)css";

}  // namespace fw
