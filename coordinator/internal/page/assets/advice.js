// What the user can do next, about a file or an empty cluster.

import { command, coordinators } from "./commands.js";
import { h } from "./dom.js";

const say = (sentence) => h("p", { class: "advice" }, sentence);

const onCluster = (sentence, subcommand, path) => command(sentence, subcommand, coordinators(), path);

// obstacle is what holds up every file, if anything does. While there is one, a sender is not to blame.
export function obstacle(status) {
  if (!status.leader || !status.workers.length) return status.problems[0];
  const worker = status.workers.find((w) => w.problems?.length);
  return worker && (status.receiver ? worker.problems[0] : `worker ${worker.id}: ${worker.problems[0]}`);
}

function signing(status) {
  return status.pipeline?.signatures === "required" ? " This pipeline takes only signed files, so add --sign-key with a trusted sender's key." : "";
}

const ownSettings = (status) => `with the sender's own settings, such as --brokers.${signing(status)}`;

// sameFile gives the flags that send a file as it was sent before.
function sameFile(file, status) {
  return { topic: status.pipeline?.topics[0], source: file.source, meta: Object.entries(file.meta ?? {}).map((pair) => pair.join("=")) };
}

// resend gives the command that sends a file to the same path. --prefix takes braces for placeholders, so from the
// first folder that has any, the path comes from the sender's own tree.
function resend(sentence, file, status) {
  const folders = file.path.split("/"), name = folders.pop(), braces = folders.findIndex((folder) => /[{}]/.test(folder));
  if (braces < 0) {
    return command(`${sentence} Run this where the file is, ${ownSettings(status)}`, "send --wait", { ...sameFile(file, status), prefix: folders.join("/") }, `./${name}`);
  }
  const include = `/${[...folders.slice(braces), name].join("/").replace(/[\\*?[\]{}]/g, "\\$&")}`;
  return command(`${sentence} Run this in the directory that has the first folder with braces in its name, ${ownSettings(status)}`, "send --wait",
    { ...sameFile(file, status), prefix: folders.slice(0, braces).join("/"), include }, ".");
}

const mirrorRepairs = "It belongs to a mirror, so its watcher or the next send --mirror sends it again.";

// The reasons that are matched here are stored in ledgers and in records, so they do not change.
function afterSenderGaveUp(file, status) {
  if (file.reason.startsWith("cancelled by the sender: the stream failed: the command ")) {
    return command(`The command whose output was being sent has failed, so that output was not published. Fix the command, and run it again ${ownSettings(status)}`,
      "send --wait --exec", { ...sameFile(file, status), name: file.path }, "--", "COMMAND");
  }
  if (file.reason.startsWith("cancelled by the sender: the stream failed")) {
    return say("The stream or the command that was being sent has failed, so it was not published. The sender's log says why. Fix that, and send it again.");
  }
  return resend("Its sender gave this version up for the reason above, and no later one has come. A watcher tries again by itself. Otherwise fix the cause, and send it again.", file, status);
}

function afterFailure(file, status) {
  if (file.reason === "cancelled by an operator") {
    const sentence = "An operator gave it up with chunkline cancel.";
    return file.mirrored ? say(`${sentence} ${mirrorRepairs}`) : resend(`${sentence} If it is wanted after all, send it again.`, file, status);
  }
  if (file.mirrored) return say(`Fix the cause, if that lasts. ${mirrorRepairs}`);
  if (file.cancelled) return afterSenderGaveUp(file, status);
  if (file.chunks.missing.length || file.chunks.total === null) {
    return resend("Some of its chunks never arrived intact. Fix the cause, and send the file again.", file, status);
  }
  return [
    onCluster("All its chunks arrived. Fix the cause, and replay it:", "replay", file.path),
    resend("If the replay is refused or fails, send the file again.", file, status),
  ];
}

function afterPublishing(file, status) {
  return (status.executors.failures ?? []).filter((run) => run.path === file.path).map((run) =>
    command(`It is published, but its ${run.executor} executor has failed; see Failing executors. Once the cause is fixed, this runs it again:`,
      "executors retry", coordinators(), run.event_id));
}

export function nextStep(file, status) {
  if (file.state === "failed") return afterFailure(file, status);
  if (file.state !== "receiving" && file.state !== "merging") return afterPublishing(file, status);
  if (!status.leader) {
    return say(status.receiver ? "It goes on by itself once the receiver's ledger is open." : "Bring back a majority of the coordinators. The file then goes on by itself.");
  }

  const cancel = onCluster("To give it up, and free what it has staged:", "cancel", file.path);
  const marker = status.held_markers?.find((m) => m.path === file.path);
  if (marker) {
    const wait = marker.failed ? "Send what is missing, and then this marker again." : "This marker follows once the rest of its directory is published.";
    return onCluster(`${wait} To publish it now all the same:`, "replay", file.path);
  }
  if (obstacle(status)) {
    const whose = status.receiver ? "the receiver's" : "a worker's";
    return [command(`Fix that problem, and the file goes on by itself. To find the cause, run this with ${whose} settings:`, "doctor", {}), cancel];
  }
  if (file.state === "receiving") {
    return [file.mirrored ? say(`Its sender may have stopped. ${mirrorRepairs}`) : resend("If its sender has stopped, start it again, or send the file afresh.", file, status), cancel];
  }
  return file.reason ? [onCluster("It is retried with backoff. Once the cause is fixed, this retries it at once:", "replay", file.path), cancel] : null;
}

export function firstFile(status) {
  const hasWorker = status.receiver || status.workers.length || status.waiting_workers?.length;
  return [
    h("h2", {}, "Send a first file"),
    hasWorker ? null : command("Start a worker, with your brokers and your bucket:", "worker", { brokers: "HOST:9092", dest: "s3://BUCKET", ...coordinators() }),
    command(`No file has come yet. Send one, with your brokers and your file, and it appears below.${signing(status)}`, "send --wait",
      { brokers: "HOST:9092", topic: status.pipeline?.topics[0] }, "FILE"),
  ];
}
