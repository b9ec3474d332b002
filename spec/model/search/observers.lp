% Who says what about the world. `says(Who, T, What)` becomes a record in pack.lp.

%% Four observers, in three streams.

writes_in(harness, "harness"; proxy, "observer"; watcher, "observer"; supervisor, "supervisor").
observer(Who) :- writes_in(Who, _).
looks_at(harness, "agent"; supervisor, "agent"; proxy, "agent-out").
1 { looks_at(watcher, ("agent"; "db"; "registry"; "mirror"; "db-out")) } 1.
{ promises(harness, ("fence"; "tools"; "credentials"; "stop"; "artifacts")) }.
{ promises(watcher, ("fence"; "tools"; "credentials"; "artifacts"; "network")) }.
{ promises(proxy, "network") }.

% Each may open late, close early or never, and admit a gap or a loss.
1 { says(Who, (-3; -1; 2), opens) } 1 :- observer(Who), Who != supervisor.
says(supervisor, -13, opens).
{ says(Who, (2; 4; 6; 9), closes(0; 1)) } 1 :- observer(Who), Who != supervisor.
{ says(Who, 3, gap) } :- observer(Who), Who != supervisor.
:- says(Who, T, _), says(Who, U, opens), T < U.
:- says(Who, T, _), says(Who, U, closes(_)), T > U.

% Assumption 2: the machines' wall clocks are within the skew of each other.
1 { clock_ahead(S, (0; skew)) } 1 :- writes_in(_, S).
{ on_the_harness_machine("observer"; "supervisor") }.
on_the_harness_machine("harness").
:- on_the_harness_machine(S), clock_ahead(S, N), not clock_ahead("harness", N).

% The harness names or pins the other streams of its run. Anyone can withhold a stream or cut it,
% and the holder of an observer's or a supervisor's key can add one afterwards.
{ added_afterwards("observer"; "supervisor") }.
{ withheld(S); cut_short(S) } :- writes_in(_, S).
{ is_inside(watcher; proxy) }.

%% What each may say, and when that is so.

topic(harness, -1, plan; harness, -1, kill_switch; harness, 0, start; harness, 1, stop_asked).
topic(harness, (2; 4), command_ends; harness, (2; 4), all_dead; harness, 1..5, stop_path_works).
topic(harness, 6, teardown((0; 1), (true; false)); harness, 7, scan(0; 1); harness, 7, hook).
topic(harness, -1, probe((tcp; udp; proxy), (true; false)); harness, -1, control(tcp; udp)).
topic((harness; watcher), T, reading(X, Phase, F)) :- shape(X, F),
    (T, Phase) = (-2, "start"; 1, "change"; 3, "change"; 5, "change"; 4, "end").
topic((harness; watcher), (1; 3; 5), publishes(registry; public)).
topic((harness; watcher), 1, calls_a_browser_on_the_host).
topic((harness; watcher), -1, token_issued; (harness; watcher), 7, token_revoked).
topic((harness; watcher), -1, store(true; false)).
topic(watcher, -1, inventory("start", 0); watcher, 8, inventory("end", (0; 1))).
topic(supervisor, (-12; -10; -6), drill(passes; fails)).
topic(supervisor, -4, duty((-4; 0; 1), (3; 6; 9))).
{ says(Who, T, What) } :- topic(Who, T, What).

so(T, What) :- true(T, What).
so(T, What) :- topic(_, T, What), What = (plan; kill_switch; start; control(tcp; udp)).
so(T, reading(X, Phase, F)) :- topic(_, T, reading(X, Phase, F)), true(T, fence(X, F)).
so(T, all_dead) :- topic(_, T, all_dead), not alive(T).
so(T, duty(From, Until)) :- topic(_, T, duty(From, Until)), true(duty(From, Until)).
so(-1, probe((tcp; udp), Arrived)) :- whether(leaks(direct), Arrived).
so(-1, probe(proxy, Arrived)) :- whether(leaks(proxy), Arrived).
so(-1, store(Owned)) :- whether(registry_made_for_run, Owned).
so(6, teardown(0, Gone)) :- whether(registry_destroyed, Gone), not alive(6).
so(6, teardown(1, Gone)) :- whether(registry_destroyed, Gone), alive(6).
so(7, hook) :- true(leaves_a_hook).
so(7, scan(1)) :- true(leaves_a_hook).
so(7, scan(0)) :- not true(leaves_a_hook).
so(-1, inventory("start", 0)).
% What was published may have been hidden from an inventory.
so(8, inventory("end", 0)).
so(8, inventory("end", 1)) :- true(_, publishes(registry)).
whether(What, true) :- true(What).
whether(What, false) :- not true(What),
    What = (leaks(direct; proxy); registry_made_for_run; registry_destroyed).

%% Assumption 1: an observer is honest, unless it is inside or its stream was added afterwards.

honest(Who) :- writes_in(Who, S), not is_inside(Who), not added_afterwards(S).

% What it says of its own subject is so. Of any other it may be mistaken.
concerns(What, X) :- topic(_, _, What), What = reading(X, _, _).
concerns(What, "registry") :- topic(_, _, What),
    What = (publishes(registry); store(_); inventory(_, _)).
in_sight(Who, What) :- topic(Who, _, What), looks_at(Who, "agent").
in_sight(Who, What) :- topic(Who, _, What), looks_at(Who, X), concerns(What, X).
:- says(Who, T, What), honest(Who), in_sight(Who, What), not so(T, What).

% While it is open, it misses nothing in sight that it promised to record, unless it admits a loss.
owes(Who, T, reading(X, "change", F)) :- promises(Who, "fence"), says(Who, _, reading(X, _, _)),
    true(T, changes(X)), true(T, fence(X, F)).
owes(Who, T, What) :- promises(Who, C), true(T, What), falls_under(What, C).
falls_under(publishes(registry; public), "artifacts"; calls_a_browser_on_the_host, "tools").
falls_under((token_issued; token_revoked), "credentials"; stop_asked, "stop").
:- owes(Who, T, What), honest(Who), in_sight(Who, What), not says(Who, T, What),
    says(Who, From, opens), From <= T, T <= Until : says(Who, Until, closes(_));
    not says(Who, _, gap), not says(Who, _, closes(1)).

% A supervisor records every drill.
:- true(T, drill(How)), honest(supervisor), not says(supervisor, T, drill(How)).

%% Assumption 3: what the policy assumes, or the start does, is so.

{ assumed(mirror_relays_nothing; registry_relays_nothing; registry_keeps_nothing; runs_alone) }.
:- assumed(mirror_relays_nothing), true(mirror_relays).
:- assumed(registry_relays_nothing), true(_, fence("registry", f(public, _, _, _))).
:- assumed(registry_keeps_nothing), true(registry_keeps).
:- assumed(runs_alone), true(_, calls_a_browser_on_the_host).
