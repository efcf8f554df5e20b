"""faust agents, Kafka transactions and topics."""
