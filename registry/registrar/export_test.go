package registrar

import "time"

const RetryRefusal = retryRefusal

func (r *Registrar) SetConsumerDelay(delay time.Duration) { r.mirror.ConsumerDelay = delay }
