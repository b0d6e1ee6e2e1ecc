name: shop

collections:
  customers:
    C1: {name: Ada Kaya, email: ada@example.com, zip: "34000"}
    C2: {name: Ben Ford, email: ben@example.com, zip: "10115"}
  orders:
    A100: {customer: C1, status: delivered, total: 80, refunded: 0}
    A101: {customer: C1, status: pending, total: 25, refunded: 0}
    B200: {customer: C2, status: delivered, total: 300, refunded: 0}
  refunds: {}

tools:
  - name: verify_customer
    description: Check who the user is.
    arguments: {email: string, zip: string}
    get: customers
    where: lower(args.email) == record.email && args.zip == record.zip

  - name: list_orders
    description: A customer's orders.
    arguments: {customer: string}
    search: orders

  - name: get_order
    description: One order, with how much of it has been refunded.
    arguments: {order_id: string}
    get: orders

  - name: cancel_order
    description: Cancel an order that has not shipped.
    arguments: {order_id: string}
    update: orders
    requires:
      Only a pending order can be cancelled: record.status == 'pending'
    set: {status: cancelled}

  - name: refund
    description: Pay back some or all of a delivered order.
    arguments:
      order_id: string
      amount: {type: number, description: In euros.}
    update: orders
    requires:
      Only a delivered order can be refunded: record.status == 'delivered'
      The amount must be above 0: args.amount > 0
    set:
      refunded: = add(record.refunded, args.amount)
    then:
      - create: refunds
        set: {order: = main.id, amount: = args.amount}

  - name: delete_customer
    description: Erase a customer's account.
    arguments: {customer_id: string}
    delete: customers

policy:
  - name: Verify the order's owner before a refund
    type: only_after
    tool: refund
    after: verify_customer
    condition: earlier.result.id == get(state.orders, args.order_id).customer
  - {name: No refund above 100, type: only_while, tool: refund, condition: args.amount <= 100}
  - {type: never, tool: delete_customer}
  - name: No order is refunded above its total
    type: invariant
    condition: length(state.orders[?refunded > total]) == 0
