package fission

import "github.com/fission-krm/fission-krm/internal/support/node"

// HasConnector is true of a queue trigger that uses KEDA. Fission runs a Deployment for it, which takes the messages
// from the broker and calls the Function by its name.
func (o Object) HasConnector() bool {
	return o.Kind() == QueueTrigger && node.Text(o.Spec(), "mqtkind") == "keda"
}

// ReplaysOnRestart is true of a trigger whose connector keeps its place only in memory, so that a change of the
// Function's name has it read the whole stream again.
func (o Object) ReplaysOnRestart() bool {
	return o.HasConnector() && node.Text(o.Spec(), "messageQueueType") == "aws-kinesis-stream"
}

// QueueScaling returns the fields of a queue trigger that are only for KEDA, with the values that Fission's CLI gives.
func QueueScaling() []node.Field {
	return []node.Field{
		node.F("pollingInterval", node.Int(30)), node.F("cooldownPeriod", node.Int(300)),
		node.F("minReplicaCount", node.Int(0)), node.F("maxReplicaCount", node.Int(100)),
	}
}

// CompleteQueue fills in the QueueScaling. Fission's KEDA manager crashes on an update to a trigger that lacks any.
func (o Object) CompleteQueue() {
	if !o.HasConnector() {
		return
	}
	for _, field := range QueueScaling() {
		node.Default(o.Spec(), field.Value, field.Key)
	}
}
