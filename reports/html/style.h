#pragma once

#include <string_view>

namespace evpack::reports::html {

// The page's Content-Security-Policy admits this sheet by its hash, and no `style` attribute.
// No line may start with two colons, which a CI log takes for a command.
inline constexpr std::string_view kStyle = R"css(
:root {
  color-scheme: light dark;
  --paper: #fff; --panel: #f6f7f8; --ink: #1b1f24; --soft: #59626d; --rule: #dde1e6;
  --link: #1c56b5; --bars: #7d8b9c; --amber: #e3a521;
  --good: #14703c; --good-wash: #e7f5ec; --doubt: #865400; --doubt-wash: #fdf3dc;
  --bad: #b7221c; --bad-wash: #fdecea; --held: #1c56b5; --held-wash: #e8f0fd;
  --mono: ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace;
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    --paper: #121519; --panel: #1a1e24; --ink: #e5e8ec; --soft: #9ba5b1; --rule: #303741;
    --link: #8ab6ff; --bars: #75849a;
    --good: #68d391; --good-wash: #14291d; --doubt: #f0bd59; --doubt-wash: #302611;
    --bad: #ff8d85; --bad-wash: #381b1a; --held: #8ab6ff; --held-wash: #17253d;
  }
}
.good { --tone: var(--good); --wash: var(--good-wash); }
.doubt { --tone: var(--doubt); --wash: var(--doubt-wash); }
.bad { --tone: var(--bad); --wash: var(--bad-wash); }
.held { --tone: var(--held); --wash: var(--held-wash); }
.life { --tone: var(--soft); }
.halt { --tone: var(--ink); }

* { box-sizing: border-box; margin: 0; min-width: 0; }
body {
  max-width: 62rem; margin: auto; padding: 2.5rem 1.5rem; background: var(--paper); color: var(--ink);
  font: 15px/1.5 Inter, system-ui, -apple-system, "Segoe UI", sans-serif; overflow-wrap: anywhere;
  font-variant-ligatures: no-contextual;
}
a { color: var(--link); text-underline-offset: 2px; }
b, th, h1, h2, h3, h4 { font-weight: 600; }
i { font-style: normal; }
code, pre, .cite, small, .when { font-family: var(--mono); font-size: .8125rem; }
code { padding: .05rem .3rem; border-radius: 4px; background: var(--panel); unicode-bidi: isolate; }
ul, ol { padding: 0; list-style: none; }
summary { cursor: pointer; }
.note, figcaption, dt, small, .times, .when, .words { color: var(--soft); }
.note, figcaption, dt, .words { font-size: .8438rem; }
p.note { margin: .4rem 0; }
.cite { font-size: .75rem; margin-right: .25rem; }
a.cite, .step { display: inline-block; }
nav { display: flex; flex-wrap: wrap; gap: .1rem 1.1rem; margin-top: .9rem; font-size: .8125rem; }
nav a { color: var(--soft); text-decoration-color: var(--rule); }

header .over { color: var(--soft); font-size: .75rem; letter-spacing: .08em; text-transform: uppercase; }
h1 { margin: .3rem 0; font-size: 2rem; line-height: 1.2; letter-spacing: -.02em; }
h1 i { color: var(--tone); }
article, footer { margin-top: 1.5rem; padding-top: 1.25rem; border-top: 2px solid var(--ink); }
article + article, footer { margin-top: 4rem; }
h2 { font-size: 1.25rem; }
h2 .badge { vertical-align: .15em; }
section { margin-top: 2.25rem; }
section > h3 { margin-bottom: .75rem; font-size: 1.125rem; letter-spacing: -.01em; }
footer ul { margin: .5rem 0 1.5rem; padding-left: 1.2rem; list-style: disc; }
.facts { display: flex; flex-wrap: wrap; gap: .4rem 2rem; margin: .6rem 0 1.1rem; }
.alert { margin-top: 1rem; padding: .6rem 1rem; border-radius: 8px; background: var(--doubt-wash); }

.badge, .tag {
  display: inline-block; padding: 0 .5em; border-radius: 1em; white-space: nowrap;
  font-size: .7813rem; font-weight: 600; line-height: 1.65;
}
.badge { color: var(--tone); background: var(--wash); }
.badge i { margin-right: .3em; }
.tag { border: 1px solid var(--rule); color: var(--soft); font-weight: 400; line-height: 1.45; }
.tag.held { border-color: var(--wash); background: var(--wash); color: var(--tone); }

.claims { display: grid; grid-template-columns: repeat(3, 1fr); gap: .75rem; }
.claim {
  display: flex; flex-direction: column; padding: .8rem 1rem 1rem; border: 1px solid var(--rule);
  border-top: 4px solid var(--tone); border-radius: 8px; font-size: .9063rem;
}
.claim h3 { font-size: 1rem; text-transform: capitalize; }
.claim .note { margin: 0; }
.verdict { margin: .5rem 0 .2rem; color: var(--tone); font-size: 1.5rem; font-weight: 600; }
.chips { display: flex; flex-wrap: wrap; gap: .25rem; margin-top: auto; padding-top: .7rem; }
.share { width: 100%; height: 8px; margin-top: .8rem; border-radius: 4px; fill: var(--tone); }
.share rect { fill: var(--tone); }
.share + .chips { margin-top: 0; }

figure { padding: 1.25rem; border-radius: 8px; background: var(--panel); }
figcaption { margin-top: .9rem; }
.key { display: flex; flex-wrap: wrap; justify-content: center; gap: .2rem 1.5rem; }
.map { display: block; max-width: 100%; height: auto; margin: auto; }
.map.stacked { display: none; }
.arrow { fill: none; stroke: var(--tone); stroke-width: 2.5; }
.arrow.bad { stroke-width: 4; }
.arrow.good, svg.maybe { --tone: var(--bars); stroke-width: 1.25; }
.arrow.maybe { stroke-dasharray: 5 4; }
.tip { fill: var(--tone); stroke: none; }
.place rect { fill: var(--paper); stroke: var(--tone); stroke-width: 1.5; }
.place.good rect { stroke: var(--bars); stroke-width: 1; }
.place.end rect { fill: var(--wash); stroke-width: 3; }
.place text { fill: var(--ink); font: 600 13px var(--mono); }
.place .role { fill: var(--soft); font: inherit; font-size: 12px; }
.end .role { fill: var(--tone); font-weight: 600; }
.words { margin-top: .4rem; }
.words ul ul { padding-left: 1rem; }

.finding {
  margin-top: .6rem; padding: .7rem 1rem .8rem; border: 1px solid var(--rule);
  border-left: 4px solid var(--tone); border-radius: 8px;
}
.finding.doubt { margin-top: .4rem; padding-block: .45rem .55rem; }
.finding.doubt h4 { margin: .15rem 0; font-size: .9375rem; font-weight: 500; }
.claim.doubt { border-top-color: var(--amber); }
.finding.doubt { border-left-color: var(--amber); }
.share .doubt { fill: var(--amber); }
.finding.waived { border-style: dashed; }
.finding .over { display: flex; flex-wrap: wrap; align-items: baseline; gap: .1rem .5rem; font-size: .8438rem; }
.finding .over a { color: var(--soft); text-decoration: none; }
.finding small { margin-left: auto; font-size: .7188rem; }
.finding h4 { margin: .3rem 0 .4rem; font-size: 1rem; }
.finding dl, .grounds { display: grid; grid-template-columns: 5.5rem 1fr; gap: .25rem .5rem; align-items: baseline; font-size: .9063rem; }
.fix { color: var(--ink); font-weight: 600; }
.grounds { grid-template-columns: 10.5rem 1fr; row-gap: .5rem; }
.rotate li { margin-top: .4rem; padding: .55rem 1rem; border-radius: 8px; background: var(--doubt-wash); }
.rotate code { background: var(--paper); }

table { width: 100%; border-collapse: collapse; table-layout: fixed; font-size: .875rem; }
th, td { padding: .45rem .75rem .45rem 0; text-align: left; vertical-align: baseline; }
tr { border-bottom: 1px solid var(--rule); }
thead th { color: var(--soft); font-size: .75rem; letter-spacing: .06em; text-transform: uppercase; }
.beside thead td, .checks thead th:first-child { width: 7.25rem; }
.beside li + li, .plain li + li, .grounds li + li { margin-top: .2rem; }
.checks .note { display: block; }
.index thead th:first-child { width: 32%; }
.index tbody th { font-weight: 400; }
.times { font-size: .8125rem; white-space: nowrap; }

.lanes { display: grid; grid-template-columns: 6.5rem 1fr 5rem; column-gap: .75rem; align-items: center; font-size: .8438rem; }
.lanes > svg { width: 100%; height: 28px; overflow: visible; border-bottom: 1px solid var(--rule); }
.lanes > .axis { border: 0; }
.lanes line { stroke: var(--tone, var(--soft)); }
.lanes line.life { opacity: .35; }
.lanes line.halt { stroke-width: 1.5; }
.lanes line.doubt { stroke-dasharray: 4 3; stroke-width: 1.5; }
.lanes text { fill: var(--tone, var(--soft)); font-size: 12px; text-anchor: middle; }
.lanes .sign { font-size: 15px; font-weight: 700; }
.bars { fill: var(--bars); }
path.held { fill: var(--held); }
.band { fill: var(--doubt); opacity: .22; }
.total { color: var(--soft); text-align: right; font-variant-numeric: tabular-nums; }
.story { margin-top: .75rem; font-size: .875rem; }
.story li { display: grid; grid-template-columns: 6.75rem 2rem 1fr; align-items: baseline; padding: .12rem 0; }
.story i { color: var(--tone); font-weight: 700; text-align: center; }
.when { text-align: right; }

.gauges { display: grid; grid-template-columns: repeat(auto-fill, minmax(9.5rem, 1fr)); gap: .5rem; }
.gauges div { padding: .5rem .75rem; border: 1px solid var(--panel); border-radius: 8px; background: var(--panel); }
.gauges dd { font-size: 1.375rem; font-weight: 600; }
.gauges .unknown { border: 1px dashed var(--bars); background: none; }
.unknown dd { color: var(--soft); font-size: 1rem; font-style: italic; font-weight: 400; line-height: 2.05; }

.record { padding: .3rem .25rem; border-bottom: 1px solid var(--rule); font-size: .875rem; }
.record summary .cite { display: inline-block; min-width: 7.5rem; color: var(--soft); }
.record pre { margin: .3rem 0; padding: .6rem .8rem; border-radius: 6px; background: var(--panel); white-space: pre-wrap; }
.record pre b { color: var(--soft); font-weight: 400; }
.record:target::details-content { content-visibility: visible; }
.record:target, tr:target { outline: 2px solid var(--link); outline-offset: 2px; scroll-margin-top: 4rem; }

@media screen { .record pre { max-height: 28rem; overflow-y: auto; } }
@media screen and (max-width: 44rem) {
  body { padding: 1.5rem 1rem; }
  h1 { font-size: 1.5rem; }
  figure { padding: .75rem; }
  .claims, .grounds, .finding dl { grid-template-columns: 1fr; }
  .grounds, .finding dl { row-gap: 0; }
  .grounds dt, .finding dt { margin-top: .4rem; }
  .finding small { margin-left: 0; }
  .map.stacked { display: block; }
  .map.wide, .fold thead { display: none; }
  .fold, .fold tbody { display: block; }
  .fold tr { display: flex; flex-wrap: wrap; gap: .2rem .6rem; padding: .5rem 0; }
  .fold th, .fold td { padding: 0; }
  .fold th, .beside td, .checks td:last-child { width: 100%; }
  .checks td:nth-child(2) { flex: 1; }
  .fold td[data-label]::before { content: attr(data-label) " "; color: var(--soft); font-size: .75rem; text-transform: uppercase; }
  .lanes { grid-template-columns: 1fr auto; grid-auto-flow: dense; padding-right: .75rem; }
  .lanes > svg { grid-column: 1 / -1; }
  .story li { grid-template-columns: 5.75rem 1.5rem 1fr; }
  .when { font-size: .75rem; }
}
@page { margin: 16mm 12mm; }
@media print {
  html { font-size: 13px; print-color-adjust: exact; -webkit-print-color-adjust: exact; }
  body { max-width: none; padding: 0; font-size: 12.5px; }
  a { color: inherit; text-decoration: none; }
  article + article { margin-top: 0; break-before: page; }
  h2, h3, summary { break-after: avoid; }
  .claims, .finding, figure, tr, .gauges, .story li, footer { break-inside: avoid; }
  pre { font-size: .75rem; }
  .words, nav { display: none; }
  .grounds details::details-content { content-visibility: visible; }
}
)css";

}  // namespace evpack::reports::html
