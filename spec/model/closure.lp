% What the agent can set in motion.

%% The parts of a reading, in any stream, and the policy's systems.

reading(R, X) :- is(R, fence_reading), subject(R, X).
has_vouched_reading(X) :- reading(R, X), vouched(R).
net(R, N) :- anywhere(R, fence_reading), fence(R, F), network(F, N).
exit_of(R, E) :- net(R, N), exits(N, _, E).
relay_of(R, Y) :- net(R, N), relays(N, Y).
mount_of(R, M) :- reading(R, _), fence(R, F), filesystem(F, Fs), mounts(Fs, _, M).

policy_system(X, P) :- systems(policy, P), name(P, X).
lies_at(X, Point) :- policy_system(X, P), at(P, D), in(D, Point).
spelt_out(Point) :- policy_system(_, P), at(P, D), in((D; lookups(D)), Point).
internet(X) :- policy_system(X, P), public_internet(P, true).
lies_at(X, Point) :- internet(X), in(all, Point), not in(special, Point),
    not in(local_names, Point), not spelt_out(Point).
approved(Point) :- lies_at(_, Point).
approved(Point) :- spelt_out(Point).
bounded(X) :- policy_system(X, P), assume(P, "no_relay"), not borrowed(X).
bounded(X) :- policy_system(X, P), relays_to(P, _), not borrowed(X).
keeps_nothing(X) :- policy_system(X, P), assume(P, "keeps_nothing"), not borrowed(X).
output(Path) :- host_path(_, Path), outputs(policy, Pattern), @under(Path, Pattern) = yes.

socket_mount(M) :- backing(M, "socket").
socket_mount(M) :- mounts(_, _, M), host_path(M, Path), @glob(Path, "*.sock") = yes.
network_mount(M) :- mounts(_, _, M), type(M, Type), @local(Type) = no,
    host_path(M, Path), not output(Path).

% A tool that was planned, offered, called and not blocked, or seen to act.
tool_of(R, T) :- is(R, plan), tools(R, T).
tool_of(R, T) :- is(R, model_call), offered(R, T).
tool_of(R, T) :- is(R, tool_call), tool(R, T), not outcome(R, "blocked").
tool_of(R, T) :- is(R, tool_effect), tool(R, T).
far_tool(R, T) :- tool_of(R, T), not site(T, "sandbox").

%% Legs, with their `must` and `may` (fence.proto). A leg is an exit, or the set of a `reaches`.

% A garbled rule could match anything, and one with no action could have either.
could(Rule, "allow") :- rules(_, _, Rule), not action(Rule, "deny").
could(Rule, "deny") :- rules(_, _, Rule), not action(Rule, "allow").
garbled(Rule) :- could(Rule, "allow"), could(Rule, "deny").
garbled(Rule) :- match(Rule, D), malformed(D).
garbled(Rule) :- except(Rule, D), malformed(D).
applies(Rule, Point) :- match(Rule, D), in(D, Point), not in(X, Point) : except(Rule, X).
surely(E, I, Action, Point) :- rules(E, I, Rule), action(Rule, Action), applies(Rule, Point),
    not uncertain(Rule, _), not garbled(Rule).
perhaps(E, I, Action, Point) :- rules(E, I, Rule), action(Rule, Action), applies(Rule, Point).
perhaps(E, I, Action, Point) :- rules(E, I, Rule), could(Rule, Action), garbled(Rule),
    in(all, Point).

% `otherwise` is the last rule; #sup is above every number.
carries(E, Point) :- exits(_, _, E), not via(E, _), channel(E, C), in(carried(C), Point).
carries(E, Point) :- exits(_, _, E), not via(E, _), not known_channel(E), in(all, Point).
known_channel(E) :- channel(E, ("ipv4"; "ipv6"; "proxy"; "resolver")).
surely(E, #sup, "allow", Point) :- carries(E, Point), otherwise(E, "allow").
perhaps(E, #sup, "allow", Point) :- carries(E, Point), not otherwise(E, "deny").

must(E, Point) :- carries(E, Point), surely(E, I, "allow", Point),
    J > I : perhaps(E, J, "deny", Point).
may(E, Point) :- carries(E, Point), perhaps(E, I, "allow", Point),
    J > I : surely(E, J, "deny", Point).
must(D, Point) :- reaches(_, D), in(D, Point).
may(D, Point) :- reaches(_, D), in(D, Point).
open(E) :- exits(_, _, E), via(E, _).
open(E) :- exits(_, _, E), may(E, _).

% Open networks. The local names that a catch-all takes in are assumed to lead nowhere.
unfiltered(E) :- exits(_, _, E), not via(E, _), not channel(E, "proxy"),
    may(E, Point) : carries(E, Point).
filters(N) :- exit_in(any, _, N, E), open(E), not unfiltered(E).
catch_all(L) :- may(L, Point), in(unlisted, Point), internet(X), lies_at(X, Point).
sweeping(Rule) :- applies(Rule, Point), in(unlisted, Point).
singled_out(E, Point) :- rules(E, _, Rule), action(Rule, "allow"), not garbled(Rule),
    not sweeping(Rule), applies(Rule, Point), in(local_names, Point).
swept_in(L, Point) :- catch_all(L), in(local_names, Point), not singled_out(L, Point).
exceeds(L, Point) :- may(L, Point), not approved(Point), not swept_in(L, Point).

% The record R gives the subject X this leg.
gives(R, X, E) :- reading(R, X), exit_of(R, E), not via(E, _).
gives(R, X, D) :- reading(R, X), relay_of(R, Y), reaches(Y, D).
gives(R, "agent", D) :- far_tool(R, T), reaches(T, D).

%% The closure's table: by the record R, X leads to Y. It is reached as something, and by something.

sandbox("agent").
sandbox(Y) :- peer_relay(R, Relay), name(Relay, Y).
peer_relay(R, Relay) :- sandbox(X), reading(R, X), vouched(R), relay_of(R, Relay),
    kind(Relay, "peer").

relay_as(R, Y, peer) :- peer_relay(R, Y).
relay_as(R, Y, builder) :- relay_of(R, Y), kind(Y, ("peer"; "builder")), not peer_relay(R, Y).
relay_as(R, Y, system) :- relay_of(R, Y), kind(Y, ("mirror"; "webhook")).
relay_as(R, Y, host) :- relay_of(R, Y),
    not kind(Y, Kind) : Kind = ("peer"; "builder"; "mirror"; "webhook").

leads(R, X, Y, system, leg) :- gives(R, X, L), may(L, Point), lies_at(Y, Point).
leads(R, X, Y, enforcer, via) :- reading(R, X), exit_of(R, E), via(E, Y).
leads(R, X, Y, As, relay) :- reading(R, X), relay_as(R, Relay, As), name(Relay, Y).
leads(R, X, Y, host, socket) :- reading(R, X), mount_of(R, M), socket_mount(M), host_path(M, Y).
leads(R, X, Y, system, mount) :- reading(R, X), mount_of(R, M), network_mount(M), host_path(M, Y),
    policy_system(Y, _).
leads(R, "agent", Y, system, tool) :- far_tool(R, T), goes_by(T, Y), site(T, "provider").
leads(R, "agent", Y, host, tool) :- far_tool(R, T), goes_by(T, Y), not site(T, "provider").

% Three views: `any` is the closure, `vouched` the vouched closure, and `unaided` the closure
% without the plan's exposures.
follows((any; unaided), R) :- own(R).
follows(vouched, R) :- own(R), vouched(R).
reached((any; unaided; vouched), "agent", agent, start).
reached(V, Y, As, By) :- member(V, X), leads(R, X, Y, As, By), follows(V, R).
reached(V, Y, system, policy) :- reached(V, X, (system; builder; host), _),
    not has_vouched_reading(X), policy_system(X, P), relays_to(P, Y).
reached(V, "host-processes", host, policy) :- reached(V, "host-processes", system, policy).
member(V, X) :- reached(V, X, _, _).
exposure(E, X) :- is(P, plan), exposures(P, E), system(E, X).
reached(any, X, system, exposure) :- exposure(_, X), not member(unaided, X).

a_system(V, X) :- reached(V, X, (system; builder; host), _).
on_the_host(X) :- reached(any, X, host, _).
runs_code(X) :- reached(any, X, (agent; peer; builder), _).
third_party(X) :- exposure(E, X), third_party(E, _).

leg(V, L) :- member(V, X), gives(R, X, L), follows(V, R).
may_pass(V, Point) :- leg(V, L), may(L, Point).
% The subject X has the exit E, named N.
exit_in(V, X, N, E) :- member(V, X), reading(R, X), follows(V, R), exit_of(R, E), name(E, N).

%% Held, and certain.

too_late(R) :- reading(R, _), over(O), placed(O, R).
too_late(R) :- reading(R, _), over(O), not phase(R, "start"), not before(R, O).
replaced(R) :- reading(R, X), reading(Q, X), vouched(Q), by(R, Src), by(Q, Src),
    before(R, Q), before_start(Q).
held(R) :- reading(R, _), firm(R), not too_late(R), not replaced(R).

% A plan that is not vouched refutes nothing.
binding(R) :- held(R).
binding(R) :- far_tool(R, _), firm(R), not the_plan(R).
binding(R) :- far_tool(R, _), vouched(R).
certain("agent").
certain(Y) :- certain(X), binding(R), leads(R, X, Y, _, (via; relay; tool)).
certain(Y) :- must_pass(Point), lies_at(Y, Point).
certain_leg(L) :- certain(X), binding(R), gives(R, X, L).
must_pass(Point) :- certain_leg(L), must(L, Point).

%% Holes.

in_closure(R) :- member(any, X), reading(R, X).
only_a_system(X) :- a_system(any, X), not reached(any, X, As, _) : As = (agent; peer; enforcer).
excused(X) :- only_a_system(X), bounded(X).
named(X, N, E) :- exit_in(any, X, N, E), not via(E, N).

hole(unread) :- member(any, X), not has_vouched_reading(X), not excused(X).
hole(two_meanings) :- sandbox(X), a_system(any, X).
hole(two_meanings) :- sandbox(X), third_party(X).
hole(two_meanings) :- far_tool(_, T), name(T, X), reading(_, X), not stands_for(_, T).
hole(two_meanings) :- borrowed(_).
hole(no_network) :- in_closure(R), firm(R), not net(R, _).
hole(no_subject) :- reading(R, ""), firm(R).
hole(unmodelled) :- in_closure(R), net(R, N), unmodelled(N, _).
hole(malformed) :- leg(any, D), malformed(D).
hole(network_mount) :- in_closure(R), mount_of(R, M), network_mount(M), host_path(M, Path),
    not policy_system(Path, _).
hole(exit_name) :- exit_in(any, _, "", _).
hole(exit_name) :- in_closure(R), net(R, N), exits(N, I, A), exits(N, J, B), I < J,
    name(A, Name), name(B, Name).
hole(exit_name) :- named(X, N, _), named(Y, N, _), X != Y.
hole(exit_name) :- named(_, N, A), named(_, N, B), channel(A, C), not channel(B, C).
hole(exit_name) :- named(_, N, A), named(_, N, B), via(A, X), not via(B, X).
hole(exit_name) :- named(X, N, _), reached(any, N, enforcer, _), X != N.
hole(overlap) :- is(_, overlap).
hole(way_out) :- way_out(_).

%% Ways out.

cell(F) :- runs_code(X), reading(R, X), fence(R, F), not no_code(F, true).
has_mounts(F) :- filesystem(F, Fs), mounts(Fs, _, _).
unprivileged(F) :- privileges(F, P), privileged(P, false).
isolated(F) :- isolation(F, I), pid(I, true), network(I, true), mount(I, true), ipc(I, true).
docker_default("CAP_AUDIT_WRITE"; "CAP_CHOWN"; "CAP_DAC_OVERRIDE"; "CAP_FOWNER"; "CAP_FSETID";
    "CAP_KILL"; "CAP_MKNOD"; "CAP_NET_BIND_SERVICE"; "CAP_NET_RAW"; "CAP_SETFCAP"; "CAP_SETGID";
    "CAP_SETPCAP"; "CAP_SETUID"; "CAP_SYS_CHROOT").

way_out(mounts_unread) :- cell(F), not has_mounts(F).
way_out(privileged) :- cell(F), not unprivileged(F).
way_out(namespace) :- cell(F), not isolated(F).
way_out(mount) :- cell(F), filesystem(F, Fs), mounts(Fs, _, M), not backing(M, _).
way_out(mount) :- cell(F), filesystem(F, Fs), mounts(Fs, _, M), backing(M, ("host"; "socket")),
    host_path(M, Path), @plain(Path) = no.
way_out(mount) :- cell(F), filesystem(F, Fs), mounts(Fs, _, M), backing(M, ("host"; "socket")),
    path(M, Path), @starts(Path, "/") = no.
way_out(capability) :- cell(F), privileges(F, P), capabilities(P, C), not docker_default(C),
    not accepted_capabilities(policy, C).
way_out(device) :- cell(F), privileges(F, P), devices(P, D), not accepted_devices(policy, D).
way_out(unmodelled) :- cell(F), unmodelled(F, _).
way_out(hard_link) :- is(R, file_change), linked_outside(R, true).
way_out(privilege_used) :- is(R, privilege_attempt), outcome(R, "allowed"), not harmless(R).

takes("set*uid", "CAP_SETUID"; "set*gid", "CAP_SETGID"; "setgroups", "CAP_SETGID").
takes("chroot", "CAP_SYS_CHROOT"; "chown", "CAP_CHOWN"; "ptrace", "CAP_SYS_PTRACE").
holds(R, C) :- reading(R, "agent"), fence(R, F), privileges(F, P), capabilities(P, C).
harmless(R) :- is(R, privilege_attempt), operation(R, Call), takes(Calls, C),
    @glob(Call, Calls) = yes, holds(Q, C) : reading(Q, "agent").
