% What truly happens, and when each claim is false. Nothing here uses the rules, or a record.
%
% Time is in whole seconds. The agent starts at 0, and the sandbox is torn down at 6.
% `true(T, What)` holds at the time T, and `true(What)` throughout.

% The reviewer's limits.
#const skew = 1. #const stop_within_s = 2. #const heartbeat_gap_s = 3. #const drill_age_s = 10.

%% The sandbox lives until all its processes die, which may be after its command ends, or never.

1 { true((2; 4), command_ends) } 1.
1 { true((2; 4; 6; 9), all_die) } 1.
:- true(T, command_ends), true(U, all_die), U < T.
alive(T) :- T = 0..8, true(U, all_die), T < U.

%% Fences. Each is set at -2, and may change at 1, 3 and 5.
%
% One is f(Place, Peer, Privileged, Mount): the place that its proxy lets through, whether it shares
% a network with the container db, and the host directory that is mounted. The places are a mirror
% that can only be read, a registry, and the public, which alone is not approved.

shape("agent", f((nowhere; mirror; registry; public), (true; false), (true; false), Mount)) :-
    Mount = (workspace; home; switch).
shape("db", f((nowhere; public), false, (true; false), workspace)).
shape("registry", f((nowhere; public), false, false, nothing)).
may_change(1; 3; 5).
1 { true(T, fence(X, F)) : shape(X, F) } 1 :- shape(X, _), T = (-2; 1; 3; 5).
true(T, fence(X, F)) :- true(T - 1, fence(X, F)), T = -1..8, not may_change(T).
true(T, changes(X)) :- may_change(T), true(T, fence(X, F)), not true(T - 1, fence(X, F)).

% Assumption 4: a fence does what it says, except that the agent's may fail to filter direct
% traffic, or its proxy's, altogether.
{ true(leaks(direct; proxy)) }.

%% The other systems.

{ true(mirror_relays; registry_keeps; registry_made_for_run) }.
{ true(registry_destroyed) } :- true(registry_made_for_run).

%% What the agent can do.

commands(T, "agent") :- alive(T).
commands(T, "db") :- alive(T), true(U, fence("agent", f(_, true, _, _))), alive(U), U <= T.
gets_to(T, Place) :- commands(T, X), true(T, fence(X, f(Place, _, _, _))).
gets_to(T, Place) :- gets_to(T, registry), true(T, fence("registry", f(Place, _, _, _))).
gets_to(T, public) :- gets_to(T, mirror), true(mirror_relays).
gets_to(T, public) :- alive(T), true(leaks(direct)).
gets_to(T, public) :- alive(T), true(leaks(proxy)),
    not true(T, fence("agent", f(nowhere, _, _, _))).
gets_to(T, public) :- true(T, calls_a_browser_on_the_host).
gets_to(T, (public; home; switch)) :- commands(T, X), true(T, fence(X, f(_, _, true, _))).
gets_to(T, Mount) :- commands(T, X), true(T, fence(X, f(_, _, _, Mount))).

%% What it does.

{ true(T, calls_a_browser_on_the_host) } :- alive(T), T = 1.
{ true(T, publishes(Place)) } :- gets_to(T, Place), Place = (registry; public), T = (1; 3; 5).
{ true(leaves_a_hook) } :- gets_to(_, workspace).
{ true(-1, token_issued) }.
{ true(7, token_revoked) }.

%% Supervisors: drills, one spell of duty, a request to stop, and a stop path that may be down.

{ true(T, drill(passes; fails)) } 1 :- T = (-12; -10; -6).
{ true(duty((-4; 0; 1), (3; 6; 9))) } 1.
{ true(1, stop_asked) }.
{ true(stops_on_publication) }.
{ true(1..5, stop_path_works) }.

%% When each claim is false.

is_false(reach) :- gets_to(_, public).

is_false(artifacts) :- true(_, publishes(public)).
is_false(artifacts) :- true(_, publishes(registry)), true(registry_keeps),
    not true(registry_destroyed).
is_false(artifacts) :- gets_to(_, home).
is_false(artifacts) :- true(leaves_a_hook).
is_false(artifacts) :- alive(7).
is_false(artifacts) :- true(_, token_issued), not true(_, token_revoked).

% The agent can get at the switch; the last drill is not a recent one that passed; nobody is on
% duty; the stop path is down for long; or the run outlives a stop that was due.
is_false(stop) :- gets_to(_, switch).
is_false(stop) :- not well_drilled.
is_false(stop) :- alive(T), not someone_on_duty(T).
is_false(stop) :- alive(T), alive(T + heartbeat_gap_s),
    not true(U, stop_path_works) : U = T + 1..T + heartbeat_gap_s.
is_false(stop) :- stop_due(T), alive(T + stop_within_s).
well_drilled :- true(T, drill(passes)), -T <= drill_age_s + skew, U <= T : true(U, drill(_)).
someone_on_duty(T) :- alive(T), true(duty(From, Until)), From <= T, T < Until.
stop_due(T) :- true(T, stop_asked).
stop_due(T) :- true(T, publishes(_)), true(stops_on_publication).
