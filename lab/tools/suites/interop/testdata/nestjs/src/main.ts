// A service with a polling relay and an inbox of its own. Any error ends it.
import 'reflect-metadata';
import { Injectable, Module, OnApplicationBootstrap } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { PrismaPg } from '@prisma/adapter-pg';
import { Kafka, logLevel } from 'kafkajs';
import { setTimeout as sleep } from 'node:timers/promises';
import { PrismaClient } from './generated/client';

const topic = 'ticket.sold';
const kafka = new Kafka({ brokers: (process.env.KAFKA_BROKERS ?? '').split(','), logLevel: logLevel.WARN });

type Step = { id: string; account: string; n: number };

@Injectable()
class Prisma extends PrismaClient {
  constructor() {
    super({
      adapter: new PrismaPg({ connectionString: process.env.DATABASE_URL }),
      transactionOptions: { maxWait: 60_000, timeout: 60_000 },
    });
  }
}

@Injectable()
class Tickets implements OnApplicationBootstrap {
  constructor(private readonly prisma: Prisma) {}

  async onApplicationBootstrap(): Promise<void> {
    for (let round = 0; round < 50; round++) {
      await this.sell();
    }
    const producer = kafka.producer();
    await producer.connect();
    void every(100, () => this.sell());
    void every(200, async () => {
      for (const row of await this.prisma.outbox.findMany({ where: { processedAt: null }, orderBy: { createdAt: 'asc' }, take: 10 })) {
        await producer.send({ topic: row.eventType, messages: [{ value: JSON.stringify({ id: row.id, ...(row.payload as object) }) }] });
        await this.prisma.outbox.update({ where: { id: row.id }, data: { processedAt: new Date() } });
      }
    });
    const consumer = kafka.consumer({ groupId: 'tickets' });
    await consumer.subscribe({ topic, fromBeginning: true });
    await consumer.run({ eachMessage: ({ message }) => this.apply(JSON.parse(String(message.value))) });
  }

  private async sell(): Promise<void> {
    for (const { id } of await this.prisma.account.findMany()) {
      await this.prisma.$transaction(async (tx) => {
        for (const { n } of await tx.account.updateManyAndReturn({ where: { id, open: true }, data: { n: { increment: 1 } } })) {
          await tx.outbox.create({ data: { eventType: topic, payload: { account: id, n } } });
        }
      });
    }
  }

  private async apply({ id, account, n }: Step): Promise<void> {
    while ((await this.prisma.pause.count()) > 0) {
      await sleep(50);
    }
    await this.prisma.$transaction(async (tx) => {
      if ((await tx.inbox.createMany({ data: { messageId: id }, skipDuplicates: true })).count > 0) {
        await tx.applied.create({ data: { account, n, consumer: 'old' } });
      }
    });
  }
}

async function every(ms: number, work: () => Promise<void>): Promise<never> {
  for (;;) {
    await work();
    await sleep(ms);
  }
}

@Module({ providers: [Prisma, Tickets] })
class TicketsModule {}

void NestFactory.createApplicationContext(TicketsModule);
