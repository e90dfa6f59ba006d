// Package spool lets processes write to a store without going through its owner. It has both ends of that
// protocol: the [Spooler] and the owner's [Inbox].
//
// A *spool* is a write, or a job, whose frames are files in the inbox. Its last frame, the *cover*, names the
// others. A spool takes effect through its *ticket*, an empty file whose key gives its place in the order.
// A write of one frame takes four requests, however many processes write:
//
//  1. store the frame;
//  2. list the numbers of the tickets that are waiting;
//  3. store a ticket with a higher number (writers that overlap in time may choose the same);
//  4. see that the round is still open.
//
// A *round* is a time in which the owner looks for tickets before it gives anything else a place in the order.
// Outside one, ordinary writes pay nothing. A spooler asks for a round by storing a *pass*, and goes on once the
// newest owner has said that it heard, or has left. The owner ends a round when it has looked in vain for long, to
// collect garbage, and to detach: it flags the round as closed, deletes the passes, takes the last tickets, and
// flags the round as finished.
//
// The invariants:
//   - A spool is acknowledged only if a pass of its round was still there after its ticket was durable, or if the
//     ticket was gone once the round had finished. Either way the owner takes it, and no timeout decides that.
//   - Only the owner that has logged a ticket deletes it, or else its own spooler. So a ticket that outlasts its
//     round was not taken, and its spooler stores another in the next round, or refuses the write.
//   - A ticket has a higher number than each that was waiting when its write began. The owner fixes the order of
//     those that it finds in a *batch*, so that a successor without its log takes them in the same order.
//   - Every key names the journal, and no pass is ever stored twice, so no spooler outlives its journal unnoticed.
//   - A spooler names each spool that it has acknowledged, in its next cover or when it closes. One that the owner
//     has not seen by then is reported as lost.
//   - Spoolers create no name that another process may be creating, except folders, and rename no folder.
package spool
