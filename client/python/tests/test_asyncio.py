import asyncio
import contextlib
import time
import unittest

import ralock

from .cluster import PATIENCE, SharedClusterCase


class Asyncio(SharedClusterCase, unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        self.tasks = ralock.AsyncClient(self.agent.socket)
        self.addAsyncCleanup(self.tasks.close)

    async def cancel(self, task):
        task.cancel()
        with self.assertRaises(asyncio.CancelledError):
            await task

    async def test_tasks_exclude_each_other(self):
        tokens = []

        async def work():
            async with self.tasks.lock(self.name) as lock:
                tokens.append(lock.token)
                await asyncio.sleep(0)
                self.assertEqual(tokens[-1], lock.token)

        await asyncio.gather(*[work() for _ in range(100)])
        self.assertEqual(tokens, sorted(set(tokens)))

    async def test_a_request_can_be_awaited_once(self):
        request = self.tasks.lock(self.name)
        lock = await request
        with self.assertRaises(ralock.Busy):
            await self.tasks.lock(self.name, timeout=0.01)
        with self.assertRaises(RuntimeError):
            await request
        await lock.release()
        self.assertFree(self.b, self.name)

    async def test_a_cancelled_waiter_leaves_the_line(self):
        with self.b.lock(self.name):
            waiter = asyncio.ensure_future(self.tasks.lock(self.name))
            await asyncio.to_thread(self.agent.await_waiters, self.name, 1)
            await self.cancel(waiter)
            self.agent.await_waiters(self.name, 0)

    async def test_a_grant_that_crosses_a_cancellation_is_unused(self):
        options = dict(hold_on_failure=True, hold_at_least=600)
        waiter = asyncio.ensure_future(self.tasks.lock(self.name, **options))
        await asyncio.sleep(0)
        self.block_until_held()
        await self.cancel(waiter)
        self.assertFree(self.b, self.name)

    async def test_a_cancelled_hold_whose_owner_nobody_knows_is_released(self):
        waiter = asyncio.ensure_future(self.tasks.hold(self.name))
        await asyncio.sleep(0)
        self.block_until_held()
        await self.cancel(waiter)
        self.assertFree(self.b, self.name)

    def block_until_held(self):
        while not self.agent.holders(self.name):
            time.sleep(0.01)

    async def test_a_cancelled_holder_has_failed(self):
        entered = asyncio.Event()

        async def work():
            async with self.tasks.lock(self.name, once_per=366 * 86400):
                entered.set()
                await asyncio.sleep(PATIENCE)

        holder = asyncio.ensure_future(work())
        await asyncio.wait_for(entered.wait(), PATIENCE)
        await self.cancel(holder)
        self.assertRaises(ralock.Exhausted, self.b.lock, self.name, once_per=366 * 86400)

    async def test_a_loss_wakes_a_task(self):
        with self.assertRaises(ralock.Lost):
            async with self.tasks.lock(self.name) as lock:
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(lock.lost.wait(), 0.01)
                self.assertFalse(lock.lost.is_set())
                breaking = asyncio.ensure_future(asyncio.to_thread(self.agent.run, "break", self.name))
                await asyncio.wait_for(lock.lost.wait(), PATIENCE)
        await breaking

    async def test_holds(self):
        hold = await self.tasks.hold(self.name, ttl=600)
        self.assertEqual((await self.tasks.renew(self.name, hold.owner)).token, hold.token)
        await self.tasks.release(self.name, hold.owner)
        self.assertFree(self.b, self.name)
