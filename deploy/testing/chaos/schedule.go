package main

import (
	"math/rand/v2"
	"time"
)

// kind is a kind of fault.
type kind string

const (
	killWorker        kind = "kill a worker"
	freezeWorker      kind = "freeze a worker past the lease"
	scaleDown         kind = "stop a worker for a while"
	scaleUp           kind = "add a worker for a while"
	killReceiver      kind = "kill the receiver"
	stopReceiver      kind = "stop the receiver for a while"
	freezeReceiver    kind = "freeze the receiver past the lease"
	loseState         kind = "kill the receiver and lose its state directory"
	outlastRetention  kind = "stop the receiver for longer than the retention"
	missRecords       kind = "stop the receiver, and delete the records that it has missed"
	loseJournal       kind = "kill the sender and lose its state directory"
	fillDisk          kind = "fill the receiver's disk"
	killSender        kind = "kill a sender"
	freezeSender      kind = "freeze a sender"
	killLeader        kind = "kill the leader"
	killCoordinator   kind = "kill any coordinator"
	freezeLeader      kind = "freeze the leader past the lease"
	cutOffLeader      kind = "cut off the leader"
	restartBroker     kind = "restart a broker"
	killBroker        kind = "kill a broker"
	freezeBroker      kind = "freeze a broker past its session"
	killTwoBrokers    kind = "kill two brokers"
	delayRequests     kind = "store: delay"
	holdWrites        kind = "store: hold writes past the lease"
	refuseRequests    kind = "store: refuse"
	truncateTransfers kind = "store: truncate"
	damageTransfers   kind = "store: damage"
	dropReplies       kind = "store: drop replies"
)

// A lane's faults follow one another, and overlap with those of other lanes.
// So two workers at most, and one coordinator, are out at a time.
type lane struct {
	weight int // its share of the faults
	owns   int // which workers, which senders or which receiver
	kinds  []kind
}

var (
	workerKinds = []kind{killWorker, killWorker, freezeWorker, freezeWorker, scaleDown, scaleUp}
	senderKinds = []kind{killSender, killSender, freezeSender}
	siteKinds   = []kind{killReceiver, killReceiver, stopReceiver, freezeReceiver, loseState, outlastRetention}
	storeKinds  = []kind{delayRequests, holdWrites, refuseRequests, truncateTransfers, damageTransfers, dropReplies}

	oneBroker    = lane{1, 0, []kind{restartBroker, killBroker}}
	threeBrokers = lane{3, 0, []kind{restartBroker, killBroker, freezeBroker, killTwoBrokers}}

	receiverLanes = []lane{
		{17, 0, []kind{killReceiver, killReceiver, killReceiver, killReceiver, killReceiver, stopReceiver, stopReceiver, freezeReceiver, freezeReceiver, loseState}},
		{10, 0, []kind{fillDisk}},
		{10, 0, senderKinds}, {10, 1, senderKinds},
	}
	// A site needs a session and a lease to pass before it works again, so more faults would leave it no time to catch up.
	siteLanes = []lane{
		{6, 0, siteKinds}, {6, 1, siteKinds}, {6, 2, siteKinds},
		{19, 0, senderKinds}, {19, 1, senderKinds},
	}
	mirrorSiteKinds = []kind{killReceiver, killReceiver, stopReceiver, freezeReceiver, loseState, missRecords}
	mirrorLanes     = []lane{
		{6, 0, mirrorSiteKinds}, {6, 1, mirrorSiteKinds},
		{8, 0, []kind{killSender, killSender, killSender, freezeSender, loseJournal}},
		{4, 0, []kind{killLeader, killCoordinator, freezeLeader, cutOffLeader}},
		{10, 0, workerKinds}, {10, 1, workerKinds},
		{28, 0, storeKinds}, {27, 0, storeKinds},
	}
	clusterLanes = []lane{
		{9, 0, []kind{killLeader, killCoordinator, freezeLeader, cutOffLeader}},
		{10, 0, workerKinds}, {10, 1, workerKinds},
		{7, 0, senderKinds}, {7, 1, senderKinds},
		{28, 0, storeKinds}, {28, 0, storeKinds},
	}
)

func (o *options) lanes() []lane {
	brokers, others := oneBroker, clusterLanes
	if o.brokers > 1 {
		brokers = threeBrokers
	}
	switch {
	case o.oneProcess():
		others = receiverLanes
	case o.sites():
		others = siteLanes
	case o.mirror():
		others = mirrorLanes
	}
	return append([]lane{brokers}, others...)
}

type fault struct {
	kind   kind
	at     time.Duration // or later, if the lane is still busy
	length time.Duration // until it is healed
	owns   int
	pick   int // chooses among the possible victims
}

// plan returns each lane's faults, count in all.
func plan(seed uint64, duration time.Duration, count int, lanes []lane) [][]fault {
	random, schedule := rand.New(rand.NewPCG(seed, 0)), make([][]fault, len(lanes))
	weight := 0
	for _, l := range lanes {
		weight += l.weight
	}
	for i, l := range lanes {
		n := count * l.weight / weight
		count, weight = count-n, weight-l.weight
		// Dealt from a shuffled deck, so that even a short run has every kind.
		var deck []int
		for j := range n {
			if len(deck) == 0 {
				deck = random.Perm(len(l.kinds))
			}
			f, slot := fault{kind: l.kinds[deck[0]], owns: l.owns, pick: random.IntN(6)}, duration/time.Duration(n)
			deck = deck[1:]
			f.length = f.kind.shortest() + time.Duration(random.Int64N(int64(time.Second)))
			f.at = time.Duration(j)*slot + time.Duration(random.Float64()*float64(max(0, slot-f.length))*0.8)
			schedule[i] = append(schedule[i], f)
		}
	}
	return schedule
}

func (k kind) shortest() time.Duration {
	switch k {
	case freezeWorker, freezeReceiver, freezeLeader, cutOffLeader:
		return lease + time.Second
	case outlastRetention:
		return 2*retention + segmentAge
	case freezeBroker:
		return 7 * time.Second
	case scaleDown, scaleUp, freezeSender, missRecords:
		return 2 * time.Second
	case fillDisk:
		return time.Second
	}
	return 300 * time.Millisecond
}
