<?php

namespace Yoke\Tests;

use PHPUnit\Framework\Attributes\DataProvider;

final class ConnectionPoolTest extends DatabaseCase
{
    private const POOL = '$pool = new Yoke\Pool(fn () => Bank::connect(), 2);';
    private const BORROW = '$bank = Bank::around($pool->get());';

    public static function clients(): array
    {
        return self::cases('pdo_mysql', 'mysqli', 'pdo_pgsql', 'pgsql', 'redis', 'stream');
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testEachRequestHasItsOwnAndTheRestWait(string $kind): void
    {
        $server = $this->application($kind, [
            '/' => 'note(1);' . self::BORROW . '$id = $bank->id(); gate(); echo $pool->get() === $bank->link ? $id : "another";',
        ], self::POOL, sockets: 2);
        $clients = array_map(fn () => $this->beginParked($server, '/'), range(1, 4));
        $this->assertSame(2, $server->gate()->waitForArrival(2)->arrivals());
        $server->gate()->open();
        $ids = array_map(fn ($client) => $client->read()->body, $clients);
        $this->assertNotSame($ids[0], $ids[1]);
        $this->assertSame([], array_diff(array_slice($ids, 2), array_slice($ids, 0, 2)));
        $this->assertContainsOnly('numeric', $ids);
    }

    public static function clientsBareAndWrapped(): array
    {
        $cases = [];
        foreach (self::clients() as $kind => $_) {
            $cases[$kind] = [$kind, 'Bank::connect()', self::BORROW];
        }
        return $cases + ['an object around a client' => ['pdo_pgsql', 'Bank::open()', '$bank = $pool->get();']];
    }

    /** @dataProvider clientsBareAndWrapped */
    #[DataProvider('clientsBareAndWrapped')]
    public function testNeitherALostConnectionNorAFailedRequestCostsARecycle(string $kind, string $factory, string $borrow): void
    {
        $server = $this->application($kind, [
            '/id' => "$borrow echo \$bank->id();",
            '/wait' => "$borrow note(\$bank->id()); try { \$bank->wait(); } catch (Exception) {}",
            '/die' => "$borrow \$bank->begin(); \$bank->add(0, 5); eval('class Bank {}');",
            '/add' => "$borrow \$bank->begin(); \$bank->add(0, 1); \$bank->commit();",
            '/count' => 'echo OxPHP\Server\Worker::current()->requestCount();',
        ], "\$pool = new Yoke\\Pool(fn () => $factory, 1);");
        $server->expectLog('Bank', 'ERROR')->expectLog('transaction open on a pooled connection', 'WARN', 1);
        $id = $server->get('/id')->body;
        $this->assertSame($id, $server->get('/id')->body);

        $this->killAndWait($id);
        $this->assertMatchesRegularExpression("/^(?!$id$)\\d+$/", $server->get('/id')->body);

        $this->outside->hold();
        $waiting = $this->beginParked($server, '/wait');
        $this->killAndWait($server->notes()[0]);
        $this->outside->letGo();
        $waiting->read();

        $this->assertSame([500, 200], [$server->get('/die')->status, $server->get('/add')->status]);
        $this->assertSame(1, $this->outside->balances()[0]);
        $this->assertSame('9', $server->get('/count')->body);
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testOneThatWasLostWhileItWasOutIsNotLentToWhoeverWaits(string $kind): void
    {
        $server = $this->application($kind, [
            '/hold' => self::BORROW . 'note($bank->id()); gate();',
            '/next' => 'note(1);' . self::BORROW . 'echo $bank->echo("next");',
        ], '$pool = new Yoke\Pool(fn () => Bank::connect(), 1);');
        $clients = [$this->beginParked($server, '/hold'), $this->beginParked($server, '/next')];
        $this->killAndWait($server->notes()[0]);
        $server->gate()->open();
        $this->assertResponse(200, 'next', $clients[1]->read());
    }

    public static function oneClientForEachServer(): array
    {
        return self::cases('pdo_mysql', 'pgsql', 'redis');
    }

    /** @dataProvider oneClientForEachServer */
    #[DataProvider('oneClientForEachServer')]
    public function testRequestsSucceedAfterTheDatabaseRestarts(string $kind): void
    {
        $server = $this->application($kind, [
            '/' => self::BORROW . '$bank->id(); echo OxPHP\Server\Worker::current()->requestCount();',
        ], self::POOL);
        $this->assertResponse(200, '2', $server->get());
        Databases::restart(Databases::serverOf($kind));
        $this->assertResponse(200, '3', $server->get());
    }

    public function testAnIdleConnectionIsClosedWithoutAnyRequest(): void
    {
        $server = $this->application('stream', ['/' => self::BORROW . 'echo $bank->id();'], '$pool = new Yoke\Pool(fn () => Bank::connect(), 2, 0.1);', sockets: 0);
        $id = $server->get()->body;
        $this->waitUntil(fn () => $this->outside->command('CLIENT', 'LIST', 'ID', $id) === '', 'the connection to close');
        $this->assertGreaterThan($id, $server->get()->body);
    }

    public function testReleaseLetsTheNextRequestIn(): void
    {
        $server = $this->application('stream', [
            '/early' => self::BORROW . 'note($bank->id()); $pool->release(); $pool->release(); fgets($pair[0]);',
            '/next' => self::BORROW . 'echo $bank->id(); fwrite($pair[1], "\n");',
        ], '$pool = new Yoke\Pool(fn () => Bank::connect(), 1); $pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);');
        $early = $this->beginParked($server, '/early');
        $this->assertSame($server->notes()[0], $server->get('/next')->body);
        $this->assertSame(200, $early->read()->status);
    }

    public function testPgConnectGivesAPoolLinksOfItsOwn(): void
    {
        $server = $this->application('pgsql', [
            '/' => 'echo json_encode([$pools[0]->get() === $own = Bank::connect(), $pools[1]->get() === $own, Bank::connect() === $own]);',
        ], '$pools = [new Yoke\Pool(Bank::connect(...), 1), new Yoke\Pool(Bank::connect(...), 1)];', sockets: 2);
        $this->assertSame([false, false, true], $server->get()->json());
    }

    public function testPoolsTakenInOppositeOrdersFailOneRequest(): void
    {
        $server = $this->application('stream', [
            '/' => '$pools[$_GET["first"]]->get(); note(1); gate();
                try { $pools[1 - $_GET["first"]]->get(); echo "fine"; } catch (Yoke\ConnectionException $e) { echo $e->getMessage(); }',
        ], '$pools = [new Yoke\Pool(fn () => new stdClass(), 1), new Yoke\Pool(fn () => new stdClass(), 1)];');
        $clients = [$this->beginParked($server, '/?first=0'), $this->beginParked($server, '/?first=1')];
        $server->gate()->open();
        $this->assertEqualsCanonicalizing(['fine', 'Deadlock: this pool'], array_map(fn ($client) => substr($client->read()->body, 0, 19), $clients));
    }

    public function testMisuseAndAFailingFactoryLoseNoRoom(): void
    {
        $server = $this->worker(<<<'PHP'
            $try = function ($code) { try { return get_debug_type($code()); } catch (Throwable $e) { return $e->getMessage(); } };
            echo json_encode(array_map($try, [
                fn () => new Yoke\Pool('time', 0),
                fn () => new Yoke\Pool('time', 1, NAN),
                fn () => clone $pool,
                fn () => $pool->__construct('time', 1),
                $pool->get(...),
                $pool->get(...),
                $pool->get(...),
                $pool->get(...),
                fn () => (new Yoke\Pool(fn () => new ArrayObject(), 1))->get(),
            ]));
            PHP, <<<'PHP'
            $pool = new Yoke\Pool(function () use (&$pool) {
                static $calls = 0;
                return match ($calls++) { 0 => throw new Error('down'), 1 => false, 2 => $pool->get(), 3 => new stdClass() };
            }, 1);
            PHP);
        $this->assertSame([
            'Yoke\Pool::__construct(): Argument #2 ($size) must be greater than 0',
            'Yoke\Pool::__construct(): Argument #3 ($maxIdleSeconds) must be greater than 0',
            'Trying to clone an uncloneable object of class Yoke\Pool',
            'A pool cannot be constructed twice',
            'down',
            "A pool's factory must return an object or a stream, not bool",
            "The pool's factory has not returned for this request",
            'stdClass',
            'ArrayObject',
        ], $server->get()->json());
    }

    public static function banks(): array
    {
        $lazy = '$bank = $shared ??= Bank::open();';
        return [
            'shared, pdo_mysql' => ['pdo_mysql', $lazy, 'all'],
            'shared, pdo_pgsql, no hooks' => ['pdo_pgsql', $lazy, null],
            'shared, redis' => ['redis', $lazy, 'all'],
            'pooled, mysqli' => ['mysqli', self::BORROW, 'all'],
            'pooled, pgsql' => ['pgsql', self::BORROW, 'all'],
            'pooled, stream' => ['stream', self::BORROW, 'all'],
        ];
    }

    /** @dataProvider banks */
    #[DataProvider('banks')]
    public function testTransfersAmidParksFatalsAndTimeouts(string $kind, string $borrow, ?string $hooks): void
    {
        $server = $this->application($kind, ['/' => '
            ["n" => $n, "from" => $from, "to" => $to, "fate" => $fate, "parks" => $parks] = $_GET;
            $park = fn (int $bit) => $parks & $bit ? oxphp_usleep(200) : null;
            $park(1);' . $borrow . '
            echo $bank->echo("a$n");
            $park(2);
            $bank->begin();
            $bank->add($from, -$n);
            $park(4);
            if ($fate === "throw") throw new Error("oops");
            if ($fate === "fatal") eval("class Bank {}");
            if ($fate === "timeout") { set_time_limit(1); oxphp_sleep(60); }
            $bank->add($to, $n);
            $park(8);
            $bank->commit();
            echo $bank->echo("b$n");',
        ], '$shared = null; $pool = new Yoke\Pool(fn () => Bank::connect(), 8);', ['RUNTIME_HOOKS' => $hooks], 8);
        $server->allowLog('~oops|class Bank|transaction open|cancelled \(timeout\)~');
        if ($borrow !== self::BORROW) {
            $server->expectLog(self::RECYCLE);
        }

        $random = new \Random\Randomizer(new \Random\Engine\Mt19937(crc32($kind)));
        $transfers = [];
        foreach (range(1, 300) as $n) {
            // Accounts are locked in ascending order. Fatal errors are too far apart to trip the breaker.
            $from = $random->getInt(0, \Bank::ACCOUNTS - 2);
            $fate = $n === 290 ? 'timeout' : ($n % 150 === 70 ? 'fatal' : ($random->getInt(1, 20) === 1 ? 'throw' : 'none'));
            $transfers[$n] = ['n' => $n, 'from' => $from, 'to' => $random->getInt($from + 1, \Bank::ACCOUNTS - 1), 'fate' => $fate, 'parks' => $random->getInt(0, 15)];
        }
        $clients = array_map(fn ($transfer) => $server->begin('/?' . http_build_query($transfer)), $transfers);

        $expected = array_fill(0, \Bank::ACCOUNTS, 0);
        foreach ($transfers as $n => ['from' => $from, 'to' => $to, 'fate' => $fate]) {
            $this->assertSame(0, $this->outside->total());
            $status = ['none' => 200, 'timeout' => 504][$fate] ?? 500;
            $this->assertResponse($status, $status === 200 ? "a{$n}b$n" : "a$n", $clients[$n]->read());
            $expected[$from] -= $status === 200 ? $n : 0;
            $expected[$to] += $status === 200 ? $n : 0;
        }
        $this->assertSame($expected, $this->outside->balances());
    }

    /** MariaDB answers a KILL before it has closed the socket. */
    private function killAndWait(string $id): void
    {
        $this->outside->kill($id);
        if ($this->outside->link instanceof \PDO && $this->outside->link->getAttribute(\PDO::ATTR_DRIVER_NAME) === 'mysql') {
            $this->waitUntil(fn () => !in_array($id, $this->outside->query('SHOW PROCESSLIST')), 'the connection to close');
        }
        // A connection is trusted for a millisecond after it was seen open.
        usleep(1000);
    }
}
