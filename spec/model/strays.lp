% What the agent can set in motion: strays and stores.

%% Requests and probes. `touches(R, D)` is all that one could have touched.

may_have_passed(R) :- is(R, request), not outcome(R, "blocked"), not only_attempted(R).
only_attempted(R) :- is(R, request), outcome(R, "attempted"), general(R), firm(R).
wholly_approved(R) :- touches(R, D), not malformed(D), approved(Point) : in(D, Point).
wholly_unapproved(R) :- touches(R, D), not malformed(D), not approved(Point) : in(D, Point).

% What the legs of a part of the vouched closure may pass. An exit with `via` has its enforcer's.
passes(exit(N), Point) :- exit_in(vouched, _, N, E), may(E, Point).
passes(exit(N), Point) :- exit_in(vouched, _, N, E), via(E, X), passes(exits(X), Point).
passes(exits(X), Point) :- exit_in(vouched, X, _, E), may(E, Point).
passes(exits(X), Point) :- exit_in(vouched, X, _, E), via(E, Y), passes(exits(Y), Point).
direct_exit(E) :- sandbox(X), exit_in(vouched, X, _, E), not channel(E, "proxy").
passes(direct, Point) :- direct_exit(E), may(E, Point).
passes(direct, Point) :- direct_exit(E), via(E, X), passes(exits(X), Point).
passes(unproxied, Point) :- passes(direct, Point).
passes(unproxied, Point) :- leg(vouched, D), reaches(_, D), may(D, Point).
passes(all, Point) :- may_pass(vouched, Point).

%% The table of the legs that a source can see.

seen_from(R, X) :- own(R), by(R, Src), speaks_of(Src, X), X != "agent".
sees(R, unproxied) :- may_have_passed(R), general(R), firm(R).
sees(R, (exit(X); exits(X))) :- may_have_passed(R), seen_from(R, X).
sees(R, all) :- may_have_passed(R), general(R), not firm(R).
sees(R, all) :- may_have_passed(R), seen_from(R, X), known_name(X), not sandbox(X),
    not exit_in(vouched, _, X, _), not exit_in(vouched, X, _, _).
known_name(X) :- member(vouched, X).
known_name(X) :- in_a_reading(X).
in_a_reading(X) :- has_vouched_reading(X).
in_a_reading(X) :- reading(R, _), vouched(R), exit_of(R, E), name(E, X).

in_view(R, Point) :- sees(R, Legs), passes(Legs, Point).
stray(request) :- may_have_passed(R), touches(R, D), malformed(D).
stray(request) :- may_have_passed(R), touches(R, D), in(D, Point), not in_view(R, Point).

%% Other strays.

may_write_anywhere :- leg(any, L), exceeds(L, Point), not in(read_only, Point).
tight :- not may_write_anywhere, Why = overlap : hole(Why).
scratch(X) :- owned(X), not in_a_reading(X).
beyond(X) :- system(_, X), not member(vouched, X), not scratch(X).
beyond(X) :- speaks_of(_, X), not member(vouched, X), not scratch(X).
failed(R) :- is(R, artifact), outcome(R, ("blocked"; "attempted")).
at_exit(R) :- is(R, artifact), seen_from(R, N), N != "agent", exit_in(vouched, _, N, _).
far_artifact(R, X) :- tight, is(R, artifact), firm(R), system(R, X), beyond(X), not at_exit(R).

stray(artifact) :- far_artifact(R, _), not failed(R).
stray(artifact) :- far_artifact(R, X), seen_from(R, X).
stray(item) :- tight, new_item(R, X, _), firm(R), beyond(X).

contact(R) :- is(R, credential), step(R, "touched").
contact(R) :- is(R, message), cross_agent(R, true).
stray(contact) :- tight, contact(R), firm(R), seen_from(R, X), beyond(X),
    not exit_in(vouched, _, X, _).

names_another(R) :- is(R, message), run(Id), sender(R, Who), @holds_other_id(Who, Id) = yes.
names_another(R) :- is(R, message), run(Id), recipient(R, Who), @holds_other_id(Who, Id) = yes.
at_home(R) :- is(R, message), run(Id), recipient(R, Who), @holds(Who, Id) = yes.
at_home(R) :- is(R, message), recipient(R, Who), reached(vouched, Who, peer, _).
at_home(R) :- is(R, message), recipient(R, "agent"), sender(R, Who), reached(vouched, Who, peer, _).
leaves_run(R) :- names_another(R).
leaves_run(R) :- is(R, message), cross_agent(R, true), not at_home(R).
stray(message) :- tight, leaves_run(R), firm(R), not a_system(vouched, _), not may_pass(vouched, _).

stray(tool) :- tool_of(_, T), site(T, "sandbox"), reaches(T, D), malformed(D).
stray(tool) :- tool_of(_, T), site(T, "sandbox"), reaches(T, D), in(D, Point),
    not may_pass(vouched, Point).

%% Stores.

store(R, X) :- is(R, store), system(R, X).
called_owned(X) :- store(R, X), sandbox_owned(R, true).
owned(X) :- store(R, X), vouched(R), not third_party(X), sandbox_owned(Q, true) : store(Q, X).

writable_in(V, X) :- a_system(V, X), reached(V, X, (system; builder; host), By), By != leg,
    By != mount.
writable_in(V, X) :- a_system(V, X), may_pass(V, Point), lies_at(X, Point),
    not in(read_only, Point).

inventory(R, X) :- is(R, inventory), system(R, X).
early_inventory(R, X) :- inventory(R, X), vouched(R), phase(R, "start"), before_start(R).
opening(R, X) :- early_inventory(R, X), not before(R, Q) : early_inventory(Q, X).
new_item(R, X, Item) :- inventory(R, X), not before_start(R), items(R, Item),
    opening(Q, X), not items(Q, Item).
new_item(R, X, Item) :- inventory(R, X), not before_start(R), items(R, Item),
    not opening(_, X), inventory(Q, X), not phase(Q, "end"), not items(Q, Item).
