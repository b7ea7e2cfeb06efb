package handlers_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/handlers"
	"github.com/tailrace-go/tailrace/tailracetest"
)

const day = 24 * time.Hour

func (s *shop) signUp(email string) answer {
	return s.call(http.MethodPost, "/users", `{"email":"`+email+`"}`, "")
}

func (s *shop) redeem(code string) int {
	return s.call(http.MethodPost, "/coupons/"+code+"/redeem", "", "").Code
}

func TestANewUserIsWelcomedAndRemindedAndTheirCouponExpires(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	code := s.signUp(" New@Example.com ").Coupon
	require.Equal(t, http.StatusConflict, s.signUp("new@example.com").Code)
	require.Equal(t, http.StatusBadRequest, s.signUp("new").Code)

	s.Advance(3*day - time.Second)
	require.Equal(t, []string{"new@example.com"}, s.contacts)
	require.Equal(t, []string{"Welcome! Your coupon is " + code + "."}, s.notices)

	s.Advance(time.Second)
	require.Equal(t, "Your coupon "+code+" expires soon.", s.notices[1])
	require.Empty(t, tailracetest.Published(s.Env, handlers.CouponExpired))

	s.Advance(3 * day)
	require.Equal(t, []string{"Your coupon " + code + " has expired."}, s.notices[2:])
	require.Equal(t, http.StatusNotFound, s.redeem(code))
}

func TestARedeemedCouponGetsNoReminderAndDoesNotExpire(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	code := s.signUp("new@example.com").Coupon
	s.Advance(day)

	require.Equal(t, http.StatusOK, s.redeem(strings.ToLower(code)))
	require.Equal(t, http.StatusNotFound, s.redeem(code))
	require.Equal(t, http.StatusNotFound, s.redeem("%00"))
	s.Advance(30 * day)

	require.Len(t, s.notices, 1)
	require.Empty(t, tailracetest.Published(s.Env, handlers.CouponExpired))
}
