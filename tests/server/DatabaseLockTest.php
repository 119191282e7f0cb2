<?php

namespace Yoke\Tests;

use PHPUnit\Framework\Attributes\DataProvider;

/** Locks that belong to a lasting connection and not to a transaction. */
final class DatabaseLockTest extends DatabaseCase
{
    public static function clients(): array
    {
        return self::cases('pdo_mysql', 'mysqli', 'pdo_pgsql', 'pgsql');
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testALockEndsWithItsRequest(string $kind): void
    {
        $take = self::take($kind);
        $server = $this->application($kind, [
            '/query' => "\$bank->query(\"$take\"); gate();",
            '/prepared' => "\$bank->link instanceof PgSql\\Connection ? pg_query_params(\$bank->link, \"$take\", [])
                : \$bank->link->prepare(\"$take\")->execute(); gate('prepared'); exit;",
            '/pooled' => "Bank::around(\$pool->get())->query(\"$take\"); gate('pooled');",
            '/use' => 'echo $bank->echo("used"), Bank::around($pool->get())->echo("!");',
        ], '$bank = Bank::open(); $pool = new Yoke\Pool(Bank::connect(...), 1);', sockets: 2);
        foreach (['/query' => $server->gate(), '/prepared' => $server->gate('prepared'), '/pooled' => $server->gate('pooled')] as $path => $gate) {
            $client = $server->begin($path);
            $gate->waitForArrival();
            $this->assertFalse($this->isFree($kind), $path);
            $gate->open();
            $client->read();
            $this->assertSame('used!', $server->get('/use')->body);
            $this->assertTrue($this->isFree($kind), $path);
        }
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testASleepKeepsTheConnectionUntilItsLockIsFreed(string $kind): void
    {
        $server = $this->application($kind, [
            '/hold' => '$bank->hold(); note(1); gate("locked"); $bank->letGo(); gate("free");',
            '/use' => 'note(2); echo $bank->echo("used");',
        ]);
        [$holder, $user] = [$this->beginParked($server, '/hold'), $this->beginParked($server, '/use')];
        $server->gate('locked')->open();
        $this->assertSame('used', $user->read()->body);
        $server->gate('free')->open();
        $this->assertResponse(200, '', $holder->read());
    }

    public static function otherKindsOfRelease(): array
    {
        return [
            'a shared lock' => ['pdo_pgsql', 'SELECT pg_advisory_unlock_shared(7)'],
            'tables' => ['pdo_mysql', 'UNLOCK TABLES'],
        ];
    }

    /** @dataProvider otherKindsOfRelease */
    #[DataProvider('otherKindsOfRelease')]
    public function testFreeingAnotherKindOfLockDoesNotCount(string $kind, string $release): void
    {
        $server = $this->application($kind, [
            '/hold' => '$bank->query("' . self::take($kind) . "\"); \$bank->query('$release'); note(1); gate();",
            '/use' => 'note(2); echo $bank->echo("used");',
        ]);
        $clients = [$this->beginParked($server, '/hold'), $this->beginParked($server, '/use')];
        $server->gate()->open();
        $this->assertSame('used', $clients[1]->read()->body);
        $this->assertTrue($this->isFree($kind));
    }

    public function testLockedTablesAreFreedAndWhatWasLeftOpenIsNotCommitted(): void
    {
        $server = $this->application('pdo_mysql', [
            '/lock' => '$bank->link->exec("lock\n\tTABLES accounts WRITE"); $bank->add(0, 1);',
            '/leave' => '$bank->query("SET autocommit = 0"); $bank->query("LOCK TABLE accounts WRITE"); $bank->add(0, 5);',
        ]);
        $this->outside->query('SET lock_wait_timeout = 20');
        $server->get('/lock');
        $this->assertSame(1, $this->outside->balances()[0]);
        $server->expectLog(self::OPEN_TRANSACTION, times: 1)->expectLog(self::RECYCLE, times: 1)->get('/leave');
        $this->assertSame(1, $this->outside->balances()[0]);
    }

    public function testARequestThatTakesNoneSendsNothingMore(): void
    {
        $server = $this->application('mysqli', [
            '/count' => '$bank->query("SELECT \'block, locks, unlock\'");
                echo $bank->link->query("SHOW SESSION STATUS LIKE \'Questions\'")->fetch_row()[1];',
        ]);
        $before = (int) $server->get('/count')->body;
        $this->assertSame($before + 2, (int) $server->get('/count')->body);
    }

    public function testTheBootstrapsLockIsKept(): void
    {
        $server = $this->application('pdo_pgsql', [
            '/use' => '$bank->hold(); $bank->letGo();',
        ], '$bank = Bank::open(); $bank->query("' . self::take('pgsql') . '");');
        array_map($server->get(...), ['/use', '/use']);
        $this->assertFalse($this->isFree('pgsql'));
    }

    private static function take(string $kind): string
    {
        return str_contains($kind, 'mysql') ? "DO Get_Lock('job', 60)" : 'SELECT pg_advisory_lock(7)';
    }

    private function isFree(string $kind): bool
    {
        $sql = str_contains($kind, 'mysql') ? "SELECT IS_FREE_LOCK('job')" : 'SELECT pg_try_advisory_xact_lock(7)';
        return (bool) $this->outside->query($sql)[0];
    }
}
