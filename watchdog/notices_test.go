package watchdog

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/job/protocol"
)

func TestEveryWaiterGetsANoticeAndIsToldOfTheEnd(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		listen := func() error {
			notice, err := r.WaitForNotice(0, noLimit)
			assertStatus(t, core.Success, err)
			assert.Equal(t, Notice{notice.Serial, NoticeVerdict, 0, "rank 1 never came"}, notice)
			_, err = r.WaitForNotice(notice.Serial, noLimit)
			return err
		}
		first, second := onThread(listen), onThread(listen)
		began := time.Now()
		_, err := r.WaitForNotice(0, time.Second)
		assertStatus(t, core.OutOfTime, err)
		assert.Equal(t, time.Second, time.Since(began))

		r.local.Apply(protocol.Announce{Verdict: "rank 1 never came\n"})
		pass(time.Second)
		r.Stop(nil)
		assertStatus(t, core.NotInitialized, <-first)
		assertStatus(t, core.NotInitialized, <-second)
	})
}

func TestOnlyTheLatestNoticesAreKept(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		for i := range noticesKept + 10 {
			r.local.Apply(protocol.Announce{Verdict: fmt.Sprint(i)})
		}
		oldest, err := r.WaitForNotice(0, 0)
		require.NoError(t, err)
		assert.Equal(t, "10", oldest.Message)
	})
}

func TestNoRequestToReleaseIsDropped(t *testing.T) {
	watch(t, core.Abort, func(t *testing.T, r *rig) {
		const groups = 2 * noticesKept
		for i := range groups {
			r.register(fmt.Sprint(i), GroupConfig{ReleaseOnNotice: true})
		}
		r.local.Apply(protocol.Fail{Reason: "rank 1 has died"})
		pass(time.Second)
		assert.Len(t, r.noticeKinds(), 1+groups)
	})
}
