// Lets a step end as soon as the page has finished reacting: no short timer pending, no animation, no change.
(() => {
  const SHORT_TIMER_MS = 1000;
  const STILL_MS = 30; // more than a tick of jQuery's animations
  const { setTimeout, clearTimeout, requestAnimationFrame } = window;
  const timers = new Set();

  window.setTimeout = (work, delay, ...rest) => {
    const id = setTimeout(work, delay, ...rest);
    if (!(delay > SHORT_TIMER_MS)) {
      timers.add(id);
      setTimeout(() => timers.delete(id), delay);
    }
    return id;
  };
  window.clearTimeout = (id) => {
    timers.delete(id);
    clearTimeout(id);
  };

  const animated = () =>
    document.getAnimations().some((one) => one.playState === "running" && one.effect.getComputedTiming().endTime < Infinity);

  const staysQuiet = async () => {
    let changed = timers.size > 0;
    const observer = new MutationObserver(() => (changed = true));
    observer.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
    await new Promise((done) => {
      requestAnimationFrame(() => setTimeout(done, STILL_MS));
      setTimeout(done, SHORT_TIMER_MS); // a hidden frame draws nothing
    });
    observer.disconnect();
    return !changed && timers.size === 0 && !animated() && document.readyState === "complete";
  };
  Object.defineProperty(window, "envharnessStaysQuiet", { value: staysQuiet });
})();
