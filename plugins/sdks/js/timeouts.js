// Replaces `AbortSignal.timeout`. Each of the engine's holds handles of the host's until its time has come, so a
// thousand quick requests with a long time-out would use them up. These share one timer.

/** @type {{ at: number, controller: AbortController }[]} The soonest comes first. */
const pending = [];
/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;

function setTimer() {
  if (timer !== undefined) clearTimeout(timer);
  timer = pending.length > 0 ? setTimeout(abortDue, Math.max(pending[0].at - performance.now(), 0)) : undefined;
}

function abortDue() {
  timer = undefined;
  const due = pending.splice(0, placeOf(performance.now()));
  setTimer();
  for (const { controller } of due) controller.abort(new DOMException("The operation timed out.", "TimeoutError"));
}

/** @param {number} time */
function placeOf(time) {
  return pending.findLastIndex(({ at }) => at <= time) + 1;
}

AbortSignal.timeout = (milliseconds) => {
  if (!(milliseconds >= 0)) throw new TypeError(`${milliseconds} is not a number of milliseconds`);
  const entry = { at: performance.now() + Number(milliseconds), controller: new AbortController() };
  const place = placeOf(entry.at);
  pending.splice(place, 0, entry);
  if (place === 0) setTimer();
  return entry.controller.signal;
};
